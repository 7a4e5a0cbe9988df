"""The embedded server's cache of query results. The engine takes 2 ms for a query on even a tiny table.

A query that sets `query_cache_tag` to a table name must depend on that table only. Every statement passes
through this process, so a result is invalidated exactly when it could become stale.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, MutableMapping
from contextlib import contextmanager

from cachetools import LRUCache

CACHE_TAG_SETTING = "query_cache_tag"

_MAX_RESULTS_PER_TABLE = 10_000
_READ_STATEMENT = re.compile(rb"\s*(?:SELECT|WITH)\b(?!.*\bINSERT\b)", re.IGNORECASE | re.DOTALL)
_INSERT_STATEMENT = re.compile(rb"\s*INSERT INTO `?(\w+)`? ?\(", re.IGNORECASE)


def is_read_statement(statement: bytes) -> bool:
    return _READ_STATEMENT.match(statement) is not None


class QueryCache:
    """Not thread-safe: use it from the event loop only."""

    def __init__(self) -> None:
        self._results_by_table: defaultdict[str, LRUCache[Hashable, bytes]] = defaultdict(
            lambda: LRUCache(_MAX_RESULTS_PER_TABLE)
        )
        self._active_writes: Counter[str | None] = Counter()  # by table; None means any table

    def get_table_entries(self, table: str) -> MutableMapping[Hashable, bytes]:
        """Return the cached results of `table`, to which the caller may add one.

        Call this before running the query. A write that starts later detaches the mapping, so a stale
        result is never shared.
        """
        if self._active_writes[table] or self._active_writes[None]:
            return {}
        return self._results_by_table[table]

    @contextmanager
    def track_statement(self, statement: bytes) -> Iterator[None]:
        """Invalidate the tables that `statement` could modify, and suspend their caching while it runs.

        For an insert, a prefix that includes the table name suffices.
        """
        insert = _INSERT_STATEMENT.match(statement)
        if not insert and is_read_statement(statement):
            yield
            return
        table = insert[1].decode() if insert else None
        if table is None:
            self._results_by_table.clear()
        else:
            self._results_by_table.pop(table, None)
        self._active_writes[table] += 1
        try:
            yield
        finally:
            self._active_writes[table] -= 1
