"""Exact counts over an append-only log, maintained incrementally."""

from collections.abc import Awaitable, Callable

from cachetools import LRUCache

from thalweg_schemas.ids import KeyPart, derive_key

_MAX_CACHED_COUNTS = 10_000
_MAX_POSITIONS_PER_QUERY = 5_000_000  # keeps each query within its timeout, however long the log is


class IncrementalCountCache[F: tuple[KeyPart, ...]]:
    """Counts only what was appended since the previous call. Rows up to a watermark are immutable.

    `count_range(row_filter, start, end)` counts the matches in `(start, end]`. `origin` is the position
    before the first row.
    """

    def __init__(self, count_range: Callable[[F, int, int], Awaitable[int]], *, origin: int) -> None:
        self._count_range = count_range
        self._origin = origin
        self._counts: LRUCache[bytes, tuple[int, int]] = LRUCache(_MAX_CACHED_COUNTS)

    async def get_count(self, row_filter: F, end: int) -> int:
        """Return the number of matches up to `end`, which must not exceed the watermark."""
        key = derive_key(*row_filter)  # hashed, because a filter can contain long strings
        position, count = self._counts.get(key, (self._origin, 0))
        if end < position:
            position, count = self._origin, 0
        while position < end:
            range_end = min(position + _MAX_POSITIONS_PER_QUERY, end)
            count += await self._count_range(row_filter, position, range_end)
            position = range_end
            self._counts[key] = position, count
        return count
