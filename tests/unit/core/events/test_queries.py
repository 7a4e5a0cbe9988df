"""Event pages over an in-memory table, in which each sequence is ten times the position."""

import asyncio
from types import SimpleNamespace

import pytest

from thalweg_core.events.queries import EventQueryService
from thalweg_core.pagination import EventCursor, encode_cursor
from thalweg_infra.clickhouse.tables import events, watermarks
from thalweg_infra.clickhouse.tables.events import EventFilter, StoredEvent
from thalweg_schemas.rows.events import Watermark


@pytest.fixture
def table(monkeypatch):
    table = SimpleNamespace(event_count=0, query_count=0)

    async def get_watermark(clickhouse, workspace):
        return Watermark(workspace, 0, last_sequence=10 * table.event_count, event_count=table.event_count)

    async def read_small_events(clickhouse, workspace, after, until, max_event_bytes):
        table.query_count += 1
        positions = range(after + 1, until + 1)
        return [
            StoredEvent(position, 10 * position, 10 * position - 10, b"%d" % position)
            for position in positions
        ]

    async def find_position(clickhouse, watermark, sequence):
        return min(sequence // 10, watermark.event_count)

    monkeypatch.setattr(watermarks, "get_watermark", get_watermark)
    monkeypatch.setattr(events, "read_small_events", read_small_events)
    monkeypatch.setattr(events, "find_position", find_position)
    return table


def create_service(jump_offsets=()):
    jumps = [SimpleNamespace(logical_offset=offset) for offset in jump_offsets]
    return EventQueryService(None, SimpleNamespace(state=SimpleNamespace(sequence_jumps=jumps)))


def get_positions(page):
    return [int(bytes(event)) for event in page.data]


@pytest.mark.parametrize(
    ("event_count", "take", "expected_page_count"),
    [(0, 3, 1), (2, 3, 1), (3, 3, 1), (4, 3, 2), (6, 3, 2), (3_500, 300, 12), (3_000, 1_000, 3)],
)
def test_pages_return_each_event_once(table, event_count, take, expected_page_count):
    table.event_count = event_count

    async def fetch_all_pages():
        service = create_service()
        pages = [await service.list_events(EventFilter("w"), None, take)]
        while pages[-1].pagination.has_more:
            pages.append(await service.list_events(EventFilter("w"), pages[-1].pagination.next_cursor, take))
        return pages

    pages = asyncio.run(fetch_all_pages())
    assert len(pages) == expected_page_count
    assert [position for page in pages for position in get_positions(page)] == [*range(1, event_count + 1)]
    assert {page.pagination.total_count for page in pages} == {event_count}


def test_interleaved_readers_query_each_chunk_once(table):
    table.event_count = 6_000
    cursors = dict.fromkeys("abcd")

    async def read_five_pages_each():
        service = create_service()
        for _ in range(5):
            for workspace, cursor in cursors.items():
                page = await service.list_events(EventFilter(workspace), cursor, 1_000)
                cursors[workspace] = page.pagination.next_cursor

    asyncio.run(read_five_pages_each())
    assert table.query_count <= 6 * len(cursors)


@pytest.mark.parametrize(
    ("cursor", "expected_positions"),
    [
        pytest.param(EventCursor("25"), [3, 4], id="sequence only"),
        pytest.param(EventCursor("20", 4, jump=7), [5, 6], id="current position"),
        pytest.param(EventCursor("20", 4), [3, 4], id="position from before a restore"),
        pytest.param(EventCursor("0", 4), [5, 6], id="position only"),
        pytest.param(EventCursor("990"), [], id="beyond the watermark"),
    ],
)
def test_cursor_selects_first_position(table, cursor, expected_positions):
    table.event_count = 9
    page = asyncio.run(create_service([7]).list_events(EventFilter("w"), encode_cursor(cursor), 2))
    assert get_positions(page) == expected_positions
