"""Recovery of a partition after a start, a rebalance or a failed commit."""

import logging

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import events, generations, watermarks
from thalweg_infra.clickhouse.tables.uncommitted import delete_uncommitted_rows
from thalweg_infra.control_plane.client import ControlPlane
from thalweg_infra.deduplication.index import DeduplicationIndex
from thalweg_infra.deduplication.restore import restore_index
from thalweg_infra.retry import retry_until_available
from thalweg_schemas.limits import MAX_PAGE_BYTES, MAX_PAGE_ITEMS
from thalweg_schemas.records.control import RejectionDecision, RejectionRequest
from thalweg_schemas.rows.events import Watermark
from thalweg_schemas.rows.graph import RebuildRow
from thalweg_streams.graph.projector import GraphProjector
from thalweg_streams.graph.rebuild import create_next_generation
from thalweg_streams.projector.committer import Committer
from thalweg_streams.projector.partition_state import PartitionState
from thalweg_streams.projector.progress_monitor import ProgressMonitor
from thalweg_streams.projector.rules import ProjectionRules

log = logging.getLogger(__name__)


class PartitionRecovery:
    """Completes the commit that a partition's previous owner may have left unfinished."""

    def __init__(
        self,
        clickhouse: ClickHouse,
        deduplication_index: DeduplicationIndex,
        control: ControlPlane,
        rules: ProjectionRules,
        committer: Committer,
        monitor: ProgressMonitor,
    ) -> None:
        self._clickhouse = clickhouse
        self._deduplication_index = deduplication_index
        self._control = control
        self._rules = rules
        self._committer = committer
        self._monitor = monitor

    async def recover_partition(
        self,
        partition: int,
        stored_watermarks: list[Watermark],
        committed_offset: int,
        graph_projector: GraphProjector,
    ) -> PartitionState:
        """Return the state from which to project `partition`. Retries transient errors; raises QueryError.

        The events below `committed_offset` are published. Those from there up to `stored_watermarks` are
        stored but perhaps not published, so they are published again.
        """
        current_watermarks = {watermark.workspace: watermark for watermark in stored_watermarks}
        sequence_map = self._rules.get_sequence_map()
        next_offset = watermarks.get_last_projected_offset(stored_watermarks) + 1
        for request in self._control.state.list_undecided_rejections(partition):
            # An interruption before the decision is recorded is safe: the next recovery repeats both steps.
            is_applied = request.offset >= max(next_offset, committed_offset)
            if is_applied:
                watermark = current_watermarks.get(request.workspace) or Watermark(
                    request.workspace, request.partition
                )
                current_watermarks[request.workspace] = await self._roll_back_workspace(
                    watermark, graph_projector
                )
            await self._record_rejection_decision(request, is_applied=is_applied)
        await retry_until_available(
            "restore the deduplication index",
            lambda: restore_index(
                self._deduplication_index, self._clickhouse, stored_watermarks, sequence_map=sequence_map
            ),
        )
        for watermark in stored_watermarks:
            if watermark.log_offset >= committed_offset:
                last_published_sequence = sequence_map.get_last_sequence(partition, committed_offset - 1)
                await self._publish_stored_events(watermark, last_published_sequence)
        if next_offset != committed_offset:
            self._monitor.record_commit(partition, next_offset)
        self._committer.track_watermarks(current_watermarks)
        return PartitionState(next_offset, current_watermarks)

    async def _roll_back_workspace(self, watermark: Watermark, graph_projector: GraphProjector) -> Watermark:
        """Undo the failed commits past `watermark`, and return the watermark of the rebuilt generation.

        They left rows at positions that other events get after a rejection, and changed run states.
        """
        await retry_until_available(
            "delete uncommitted rows", lambda: delete_uncommitted_rows(self._clickhouse, watermark)
        )
        generation = create_next_generation(watermark)
        new_watermark = await self._committer.switch_generation(
            watermark, RebuildRow(*generation, 0), graph_projector
        )
        await retry_until_available(
            "delete old generations",
            lambda: generations.delete_older_generations(self._clickhouse, generation),
        )
        return new_watermark

    async def _record_rejection_decision(self, request: RejectionRequest, *, is_applied: bool) -> None:
        """Write the decision to the control topic. Every later replay follows it."""
        decision = RejectionDecision(request.delivery_id, is_applied)
        await retry_until_available("record a rejection", lambda: self._control.write(decision))
        log.warning(
            "%s delivery %s of workspace %s, as %s requested: %s",
            "Rejected" if is_applied else "Had already committed and did not reject",
            *(request.delivery_id, request.workspace, request.actor, request.reason),
        )

    async def _publish_stored_events(self, watermark: Watermark, after_sequence: int) -> None:
        clickhouse, event_filter = self._clickhouse, events.EventFilter(watermark.workspace)
        position = await retry_until_available(
            "read stored events", lambda: events.find_position(clickhouse, watermark, after_sequence)
        )

        async def read_next_page() -> events.StoredEventPage:
            return await events.read_page(
                clickhouse, event_filter, position, watermark.event_count, MAX_PAGE_ITEMS, MAX_PAGE_BYTES
            )

        while stored_events := (await retry_until_available("read stored events", read_next_page)).events:
            await self._committer.publish_events([(watermark, event) for event in stored_events])
            position = stored_events[-1].position
