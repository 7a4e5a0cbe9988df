"""Prefetching of event pages. Clients read pages in order, and a query costs far more than its rows."""

import asyncio
from contextlib import suppress

from cachetools import FIFOCache

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import events
from thalweg_infra.clickhouse.tables.events import EventFilter, StoredEvent, StoredEventPage
from thalweg_infra.errors import UnavailableError
from thalweg_schemas.limits import MAX_PAGE_BYTES

_EVENTS_PER_CHUNK = 1_000
_MAX_CHUNKS = 8
_MAX_EVENT_BYTES = MAX_PAGE_BYTES // _EVENTS_PER_CHUNK  # keeps any page built from chunks within the limit


class EventPrefetcher:
    """Caches complete chunks of unfiltered events. They are below the watermark, so they are never stale."""

    def __init__(self, clickhouse: ClickHouse) -> None:
        self._clickhouse = clickhouse
        # Not LRU: a chunk that has just been read is the least likely to be needed again.
        self._chunks: FIFOCache[tuple[str, int], asyncio.Task[list[StoredEvent] | None]] = FIFOCache(
            _MAX_CHUNKS
        )

    async def read_page(
        self, event_filter: EventFilter, after: int, until: int, take: int
    ) -> StoredEventPage:
        """Return up to `take` events at positions in `(after, until]`, and prefetch the next two pages."""
        if event_filter.is_filtered or after + take >= until:
            return await events.read_page(self._clickhouse, event_filter, after, until, take, MAX_PAGE_BYTES)
        if cached_events := await self._read_cached_events(event_filter.workspace, after, take):
            page = StoredEventPage(cached_events, True)
        else:
            page = await events.read_page(self._clickhouse, event_filter, after, until, take, MAX_PAGE_BYTES)
        for chunk_index in _get_chunk_indexes(after + take, 2 * take):
            if (chunk_index + 1) * _EVENTS_PER_CHUNK <= until:
                self._schedule_fetch(event_filter.workspace, chunk_index)
        return page

    async def _read_cached_events(self, workspace: str, after: int, take: int) -> list[StoredEvent] | None:
        """Return None unless all `take` events are cached. Waits for fetches that are in progress."""
        cached_events: list[StoredEvent] = []
        for chunk_index in _get_chunk_indexes(after, take):
            task = self._chunks.get((workspace, chunk_index))
            if task is None or (chunk := await asyncio.shield(task)) is None:
                return None
            start = after - chunk_index * _EVENTS_PER_CHUNK
            cached_events += chunk[max(start, 0) : start + take]
        return cached_events

    def _schedule_fetch(self, workspace: str, chunk_index: int) -> None:
        key = workspace, chunk_index
        # Assigning an existing key moves it to the end of the eviction order.
        self._chunks[key] = self._chunks.get(key) or asyncio.create_task(self._fetch_chunk(*key))

    async def _fetch_chunk(self, workspace: str, chunk_index: int) -> list[StoredEvent] | None:
        """Return None if ClickHouse is unavailable or an event exceeds `_MAX_EVENT_BYTES`."""
        with suppress(UnavailableError):
            start = chunk_index * _EVENTS_PER_CHUNK
            chunk = await events.read_small_events(
                self._clickhouse, workspace, start, start + _EVENTS_PER_CHUNK, _MAX_EVENT_BYTES
            )
            if len(chunk) == _EVENTS_PER_CHUNK:
                return chunk
        return None


def _get_chunk_indexes(after: int, event_count: int) -> range:
    return range(after // _EVENTS_PER_CHUNK, (after + event_count - 1) // _EVENTS_PER_CHUNK + 1)
