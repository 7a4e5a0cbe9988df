"""Prevention and detection of corrupt parts in the embedded engine.

chDB acknowledges an insert whose disk write failed, and leaves a truncated part. Inserts are therefore
refused before the disk is full. If a part is corrupt anyway, Thalweg's database is dropped, and the
projector refills it from the log.
"""

import logging
import re
import signal
import threading

from thalweg_local.clickhouse.engine import Engine, Session
from thalweg_schemas.limits import MIB

log = logging.getLogger(__name__)

MIN_FREE_DISK_SETTING = ("min_free_disk_bytes_to_perform_insert", str(64 * MIB))

# Codes for truncated, corrupt or missing files. Malformed INSERT input raises some of them too.
_CORRUPTION_ERROR = re.compile(r"Code: (?:32|33|40|226|228|246|271|740)\.")


def exit_on_file_size_limit() -> None:
    """Restore the default action of SIGXFSZ, which Python ignores.

    Exceeding the file size limit is the only write failure that is also reported by a signal.
    """
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)


def is_corruption_error(message: str) -> bool:
    return _CORRUPTION_ERROR.search(message) is not None


class IntegrityChecker:
    def __init__(self, engine: Engine, database: str) -> None:
        self._engine = engine
        self._database = database
        self._check_lock = threading.Lock()

    def check_detached_parts(self) -> None:
        """Drop the database if the engine detached corrupt parts at startup, which silently loses rows."""
        if self._run_query(
            "SELECT 1 FROM system.detached_parts WHERE database = {db:String} AND reason LIKE 'broken%'"
        ):
            self._drop_database()

    def check_tables(self) -> None:
        """Drop the database if a table is corrupt. Blocks to read all tables, unless a check is running."""
        if self._check_lock.acquire(blocking=False):
            try:
                tables = self._run_query(
                    "SELECT name FROM system.tables WHERE database = {db:String} AND engine LIKE '%MergeTree'"
                )
                if not all(map(self._is_table_intact, tables.splitlines())):
                    self._drop_database()
            finally:
                self._check_lock.release()

    def _is_table_intact(self, table: str) -> bool:
        sql = "CHECK TABLE {db:Identifier}.{table:Identifier} SETTINGS check_query_single_value_result = 1"
        try:
            return self._run_query(sql, table=table) != "0"
        except RuntimeError as error:
            return not is_corruption_error(str(error))

    def _drop_database(self) -> None:
        log.error(
            "The database %s is corrupt. Dropping it, so that the projector refills it from the log.",
            self._database,
        )
        self._run_query("DROP DATABASE {db:Identifier} SYNC")

    def _run_query(self, sql: str, **parameters: str) -> str:
        result = self._engine.run(
            Session("", ()), [sql.encode()], parameters | {"db": self._database}, "TSVRaw"
        )
        return result.body.decode().strip()
