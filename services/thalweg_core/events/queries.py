"""Pages of events and of snapshots."""

import functools
from uuid import UUID

import msgspec

from thalweg_core.errors import RunNotFoundError
from thalweg_core.events.count_cache import IncrementalCountCache
from thalweg_core.events.prefetch import EventPrefetcher
from thalweg_core.events.results import EventPage, RunWorkspace, Snapshot, SnapshotPage
from thalweg_core.pagination import EventCursor, Pagination, decode_cursor
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import events, snapshots, watermarks
from thalweg_infra.clickhouse.tables.events import EventFilter
from thalweg_infra.control_plane.client import ControlPlane
from thalweg_schemas.limits import MAX_PAGE_BYTES
from thalweg_schemas.rows.events import Watermark


class _SnapshotCursor(msgspec.Struct):
    """The last run of the previous page."""

    run_id: UUID = msgspec.field(name="run")


class EventQueryService:
    """Reads up to the current watermark. The methods that take a `cursor` raise InvalidCursorError."""

    def __init__(self, clickhouse: ClickHouse, control: ControlPlane) -> None:
        self._clickhouse = clickhouse
        self._control = control
        self._prefetcher = EventPrefetcher(clickhouse)
        self._counts = IncrementalCountCache(functools.partial(events.count_events, clickhouse), origin=0)

    async def list_events(
        self, event_filter: EventFilter, cursor: str | None, take: int, *, require_run: bool = False
    ) -> EventPage:
        """Return up to `take` events in sequence order, or fewer to stay within `MAX_PAGE_BYTES`.

        With `require_run`, raises RunNotFoundError if the filter's run has no event and no snapshot.
        """
        after = EventCursor("0", 0) if cursor is None else decode_cursor(cursor, EventCursor)
        watermark = await watermarks.get_watermark(self._clickhouse, event_filter.workspace)
        jumps = self._control.state.sequence_jumps
        position, latest_jump = after.position, jumps[-1].logical_offset if jumps else 0
        # A restore reassigns the positions of lost events, so a position from before it is invalid. No event
        # has sequence 0: the live view builds such a cursor to give a position in the current log.
        if position is None or (after.jump != latest_jump and after.id != "0"):
            position = await events.find_position(self._clickhouse, watermark, int(after.id))

        page, has_more = await self._prefetcher.read_page(event_filter, position, watermark.event_count, take)
        total_count = len(page)
        if position or has_more:
            total_count = await self._counts.get_count(event_filter, watermark.event_count)
        if require_run and not total_count:
            await self._read_run_workspace(watermark, event_filter.run_id or "")
        next_cursor = (
            EventCursor(str(page[-1].sequence), page[-1].position, latest_jump) if has_more else None
        )
        return EventPage(
            [msgspec.Raw(event.body) for event in page], Pagination.from_cursor(next_cursor, total_count)
        )

    async def list_snapshots(
        self, workspace: str, run_id: str | None, cursor: str | None, take: int
    ) -> SnapshotPage:
        """Return the latest snapshot of up to `take` runs in id order, or of `run_id` alone.

        A page stays within `MAX_PAGE_BYTES`, unless its first snapshot alone exceeds that.
        """
        after = "" if cursor is None else str(decode_cursor(cursor, _SnapshotCursor).run_id)
        watermark = await watermarks.get_watermark(self._clickhouse, workspace)
        run_ids, total_count = await snapshots.list_run_ids(
            self._clickhouse, watermark, run_id, after, take + 1
        )
        page: list[Snapshot] = []
        remaining_bytes = MAX_PAGE_BYTES
        for listed_run_id in run_ids[:take]:
            snapshot = (await self._read_run_workspace(watermark, listed_run_id)).snapshot
            remaining_bytes -= len(snapshot)
            if remaining_bytes < 0 and page:
                break
            page.append(Snapshot(listed_run_id, snapshot))
        next_cursor = _SnapshotCursor(UUID(page[-1].run_id)) if len(page) < len(run_ids) else None
        return SnapshotPage(page, Pagination.from_cursor(next_cursor, total_count))

    async def get_run_workspace(self, workspace: str, run_id: str) -> RunWorkspace:
        """Return the run's latest snapshot and labware. Raises RunNotFoundError."""
        return await self._read_run_workspace(
            await watermarks.get_watermark(self._clickhouse, workspace), run_id
        )

    async def _read_run_workspace(self, watermark: Watermark, run_id: str) -> RunWorkspace:
        stored = await snapshots.get_latest_snapshot(self._clickhouse, watermark, run_id)
        run_filter = EventFilter(watermark.workspace, run_id)
        if stored is None and not await self._counts.get_count(run_filter, watermark.event_count):
            raise RunNotFoundError.from_run_id(run_id)
        snapshot, labware = stored or (b"null", b"{}")
        return RunWorkspace(run_id, msgspec.Raw(snapshot), msgspec.Raw(labware))
