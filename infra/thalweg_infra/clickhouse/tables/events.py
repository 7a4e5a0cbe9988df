"""The table `event_log`, and `event_filters`, its index by run and by type. Ranges are positions."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from thalweg_infra.clickhouse.client import ALL_CORES_CLAUSE, ClickHouse
from thalweg_schemas.limits import MAX_PAGE_BYTES
from thalweg_schemas.rows.events import EventRow, Watermark

TABLE = "event_log"
FILTER_TABLE = "event_filters"  # a materialized view fills it


class EventFilter(NamedTuple):
    workspace: str
    run_id: str | None = None
    type: str | None = None

    @property
    def is_filtered(self) -> bool:
        return self.run_id is not None or self.type is not None


class StoredEvent(NamedTuple):
    position: int
    sequence: int
    previous_sequence: int
    body: bytes


class StoredEventPage(NamedTuple):
    events: list[StoredEvent]
    has_more: bool


_MAX_BATCH_ROWS = 2_000
_MAX_BATCH_BYTES = 2 * MAX_PAGE_BYTES
_IN_RANGE = "workspace = {workspace:String} AND position > {after:UInt64} AND position <= {until:UInt64}"
_LINE_PREFIX = re.compile(rb"(\d+)\t(\d+)\t(\d+)\t")
_SELECT_EVENTS = "SELECT position, sequence, previous_sequence, body FROM event_log"


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[EventRow]) -> None:
    await clickhouse.insert(TABLE, rows)


async def read_page(
    clickhouse: ClickHouse, event_filter: EventFilter, after: int, until: int, limit: int, max_bytes: int
) -> StoredEventPage:
    """Return the first matching events in `(after, until]`, within `limit` events and `max_bytes`.

    If the first event exceeds `max_bytes`, the page holds that event alone.
    """
    if after >= until:
        return StoredEventPage([], False)
    if not event_filter.is_filtered:
        end = min(after + limit, until)
        events = await read_small_events(clickhouse, event_filter.workspace, after, end, max_bytes // limit)
        if len(events) == end - after:
            return StoredEventPage(events, end < until)

    sizes = await _list_event_sizes(clickhouse, event_filter, after, until, limit + 1)
    positions: list[int] = []
    remaining_bytes = max_bytes
    for position, size in sizes[:limit]:
        remaining_bytes -= size
        if remaining_bytes < 0 and positions:
            break
        positions.append(position)
    events = await read_events(clickhouse, event_filter.workspace, positions)
    return StoredEventPage(events, len(positions) < len(sizes))


async def read_small_events(
    clickhouse: ClickHouse, workspace: str, after: int, until: int, max_event_bytes: int
) -> list[StoredEvent]:
    """Return the events in `(after, until]` of at most `max_event_bytes` each.

    Usually that is all of them, so the caller needs no query for their sizes.
    """
    sql = f"{_SELECT_EVENTS} PREWHERE {_IN_RANGE} AND size <= {{max_event_bytes:UInt32}}"
    return await _query_events(
        clickhouse, sql, workspace=workspace, after=after, until=until, max_event_bytes=max_event_bytes
    )


async def read_rows(clickhouse: ClickHouse, workspace: str, after: int, until: int) -> list[EventRow]:
    """Return one batch of complete rows from the start of `(after, until]`, which must not be empty."""
    events, _ = await read_page(
        clickhouse, EventFilter(workspace), after, until, _MAX_BATCH_ROWS, _MAX_BATCH_BYTES
    )
    columns = ", ".join(EventRow._fields[:-2])
    sql = f"SELECT {columns}, base64Encode(content_key), '' FROM event_log WHERE {_IN_RANGE}"
    rows_without_body = await clickhouse.query_rows(
        EventRow, sql, workspace=workspace, after=after, until=events[-1].position
    )
    rows_by_position = {row.position: row for row in rows_without_body}
    return [rows_by_position[event.position]._replace(body=event.body) for event in events]


async def count_events(clickhouse: ClickHouse, event_filter: EventFilter, after: int, until: int) -> int:
    if not event_filter.is_filtered or after >= until:
        return max(until - after, 0)
    condition = _build_filter_condition(event_filter)
    sql = f"SELECT count() FROM event_filters FINAL WHERE {_IN_RANGE} AND {condition} {ALL_CORES_CLAUSE}"
    return await clickhouse.query_scalar(sql, **event_filter._asdict(), after=after, until=until)


async def find_position(clickhouse: ClickHouse, watermark: Watermark, sequence: int) -> int:
    """Return the position of the workspace's last event at or below `sequence`, or 0 if there is none."""
    if sequence <= 0:
        return 0
    if sequence >= watermark.last_sequence:
        return watermark.event_count
    sql = """
        SELECT position - 1 FROM event_log
        WHERE workspace = {workspace:String} AND sequence > {sequence:UInt64}
          AND previous_sequence <= {sequence:UInt64}
        LIMIT 1 SETTINGS use_skip_indexes_on_data_read = 0
    """
    return await clickhouse.query_scalar(sql, workspace=watermark.workspace, sequence=sequence)


async def list_content_keys(
    clickhouse: ClickHouse, workspace: str, after: int, until: int
) -> list[tuple[bytes, int]]:
    """Return `(content_key, sequence)` for each event in `(after, until]` that has a content key."""
    sql = f"SELECT base64Encode(content_key), sequence FROM event_log WHERE {_IN_RANGE} AND content_key != ''"
    return await clickhouse.query_rows(tuple[bytes, int], sql, workspace=workspace, after=after, until=until)


async def _list_event_sizes(
    clickhouse: ClickHouse, event_filter: EventFilter, after: int, until: int, limit: int
) -> list[tuple[int, int]]:
    """Return `(position, size_in_bytes)` for the first `limit` matching events in `(after, until]`."""
    source = f"event_log WHERE {_IN_RANGE}"
    if event_filter.is_filtered:
        source = f"event_filters WHERE {_IN_RANGE} AND {_build_filter_condition(event_filter)}"
    sql = f"""
        SELECT position, size FROM {source}
        ORDER BY position LIMIT 1 BY position LIMIT {{row_limit:UInt32}}
    """
    parameters = {**event_filter._asdict(), "after": after, "until": until, "row_limit": limit}
    return await clickhouse.query_rows(tuple[int, int], sql, **parameters)


async def read_events(clickhouse: ClickHouse, workspace: str, positions: list[int]) -> list[StoredEvent]:
    """Return the events at `positions`, ordered by position."""
    if not positions:
        return []
    sql = (
        _SELECT_EVENTS + " PREWHERE workspace = {workspace:String} AND position IN {positions:Array(UInt64)}"
    )
    return await _query_events(clickhouse, sql, workspace=workspace, positions=positions)


async def _query_events(clickhouse: ClickHouse, sql: str, **parameters: Any) -> list[StoredEvent]:
    """Return the events of `sql` in order, without a replay's duplicates. Both cost more in ClickHouse."""
    response = await clickhouse.query_raw(sql, "TSVRaw", **parameters)
    events: dict[int, StoredEvent] = {}
    line_start = 0
    while prefix := _LINE_PREFIX.match(response, line_start):
        line_end = response.index(b"\n", prefix.end())  # much faster than `split`
        position, line_start = int(prefix[1]), line_end + 1
        events[position] = StoredEvent(
            position, int(prefix[2]), int(prefix[3]), response[prefix.end() : line_end]
        )
    return sorted(events.values())


def _build_filter_condition(event_filter: EventFilter) -> str:
    if event_filter.run_id is None:
        return "filter = 'type' AND key = sipHash128({type:String})"
    run_condition = "filter = 'run' AND key = sipHash128({run_id:String})"
    return (
        run_condition
        if event_filter.type is None
        else run_condition + " AND type_key = sipHash128({type:String})"
    )
