"""Counting equal values in an input of any size."""

import sqlite3

from thalweg_infra.errors import ConfigurationError

_INCREMENT_SQL = """
    INSERT INTO occurrences VALUES (?, 0)
    ON CONFLICT (digest) DO UPDATE SET occurrence = occurrence + 1 RETURNING occurrence
"""


class OccurrenceCounter:
    """Keeps 2 MiB of counts in memory, and the rest in a temporary file that SQLite unlinks at once."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -2048;
            CREATE TABLE occurrences (digest BLOB PRIMARY KEY, occurrence INTEGER) WITHOUT ROWID;
        """)

    def add(self, digest: bytes) -> int:
        """Count `digest`, and return how many times it was added before."""
        try:
            return int(self._database.execute(_INCREMENT_SQL, (digest,)).fetchone()[0])
        except sqlite3.OperationalError as error:
            raise ConfigurationError(f"Cannot write a temporary file ({error}): check TMPDIR.") from None

    def close(self) -> None:
        self._database.close()
