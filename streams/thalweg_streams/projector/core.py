"""Projects the records of the assigned partitions into batches, and commits each while it builds the next."""

import asyncio
import logging
from collections.abc import Collection, Mapping, Sequence

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.errors import QueryError
from thalweg_infra.clickhouse.tables import watermarks
from thalweg_infra.control_plane.client import ControlPlane
from thalweg_infra.deduplication.index import DeduplicationIndex
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.kafka.producer import OrderedProducer
from thalweg_infra.retry import retry_until_available
from thalweg_schemas.records.delivery import Envelope, parse_envelope
from thalweg_schemas.rows.graph import RebuildRow
from thalweg_schemas.timestamps import get_current_time_ms
from thalweg_streams.faust_adapter.handler import LogRecord
from thalweg_streams.graph.projector import GraphProjector
from thalweg_streams.projector.batch_builder import BatchBuilder, RowBatch
from thalweg_streams.projector.committer import Committer
from thalweg_streams.projector.failure_isolation import FailureIsolator
from thalweg_streams.projector.partition_state import PartitionState
from thalweg_streams.projector.progress_monitor import ProgressMonitor
from thalweg_streams.projector.recovery import PartitionRecovery
from thalweg_streams.projector.rules import ProjectionRules

log = logging.getLogger(__name__)

# Projection is CPU-bound. It yields to the event loop this often, so that the previous commit progresses.
_YIELD_INTERVAL_BYTES = 200_000
_MAX_BATCH_COLUMN_EDGES = 500_000  # about 50 MB. The batch ends after the delivery that exceeds it.
_OLD_BACKLOG_MS = 60_000
_CONTROL_PLANE_TIMEOUT_SECONDS = 15


async def synchronize_control_plane(control: ControlPlane) -> None:
    """Read the control topic to its end, and retry while Kafka is unavailable."""
    await retry_until_available(
        "read the control plane", lambda: control.catch_up(_CONTROL_PLANE_TIMEOUT_SECONDS)
    )


class Projector:
    """Supports one caller at a time. It retries transient errors, and any exception must end the process.

    A QueryError from a commit or a recovery is not raised. It discards all uncommitted state, so callers must
    call `resume_partitions` again, and pauses the affected partitions.
    """

    def __init__(
        self,
        clickhouse: ClickHouse,
        deduplication_index: DeduplicationIndex,
        producer: OrderedProducer,
        control: ControlPlane,
        monitor: ProgressMonitor,
    ) -> None:
        self.committer = Committer(clickhouse, producer, monitor)
        self._clickhouse = clickhouse
        self._deduplication_index = deduplication_index
        self._control = control
        self._monitor = monitor
        self._rules = ProjectionRules(control.state)
        self._recovery = PartitionRecovery(
            clickhouse, deduplication_index, control, self._rules, self.committer, monitor
        )
        self._isolator = FailureIsolator()
        self._graph_projector = GraphProjector(clickhouse)
        self._partitions: dict[int, PartitionState] = {}
        self._commit_task: asyncio.Task[None] | None = None

    def has_resumed(self, partition: int) -> bool:
        return partition in self._partitions

    def is_paused(self, partition: int) -> bool:
        return self._isolator.is_paused(partition)

    def get_next_offset(self, partition: int) -> int:
        return self._partitions[partition].next_offset

    async def reset_partitions(self) -> None:
        """Flush, and discard the state of all partitions. After a rebalance, any of them may be stale."""
        await self.flush()
        self._discard_state()

    async def resume_partitions(self, committed_offsets: dict[int, int]) -> None:
        """Recover the partitions of `committed_offsets`, below which their events are already published."""
        await self.flush()
        for partition, committed_offset in committed_offsets.items():
            self._monitor.track_partition(partition, committed_offset)
        await synchronize_control_plane(self._control)
        try:
            stored_watermarks = await retry_until_available(
                "read the watermarks", lambda: watermarks.list_watermarks_by_partition(self._clickhouse)
            )
            for partition, committed_offset in committed_offsets.items():
                self._partitions[partition] = await self._recovery.recover_partition(
                    partition, stored_watermarks.get(partition, []), committed_offset, self._graph_projector
                )
        except QueryError as error:
            self._pause_partitions(committed_offsets, "Cannot resume", error)

    async def process_batch(self, records_by_partition: Mapping[int, Sequence[LogRecord]]) -> None:
        """Project a prefix of each partition's records, if they start at the partition's next offset.

        The commit continues in the background, so the rows are durable only after `flush`.
        """
        for partition, records in records_by_partition.items():
            self._isolate_old_backlog(partition, records)
        for batch_records in self._isolator.split_batches(records_by_partition):
            await self._project_batch(batch_records)

    async def finish_rebuild(self, rebuild: RebuildRow) -> None:
        """Complete the generation of `rebuild` and switch to it, if this projector has its workspace."""
        for partition, state in list(self._partitions.items()):
            watermark = state.watermarks.get(rebuild.workspace)
            if watermark is None or watermark.generation >= rebuild.generation:
                continue
            await self.flush()
            if self.has_resumed(partition):
                try:
                    state.watermarks[rebuild.workspace] = await self.committer.switch_generation(
                        watermark, rebuild, self._graph_projector
                    )
                except QueryError as error:
                    self._pause_partitions(
                        [partition], f"Cannot finish the rebuild of {rebuild.workspace}", error
                    )

    async def flush(self) -> None:
        """Wait for the commit in progress. Cancelling the wait does not cancel the commit."""
        if self._commit_task is not None:
            await asyncio.shield(self._commit_task)

    def raise_if_failed(self) -> None:
        """Raise the exception of the last commit, if it has ended with one."""
        if self._commit_task is not None and self._commit_task.done():
            self._commit_task.result()

    def _isolate_old_backlog(self, partition: int, records: Sequence[LogRecord]) -> None:
        """Start with one record, so that a delivery that crashes the process becomes the oldest pending."""
        state = self._partitions.get(partition)
        if state is not None and not state.has_projected and state.next_offset == records[0].offset:
            state.has_projected, envelope = True, parse_envelope(dict(records[0].headers))
            if envelope and get_current_time_ms() - envelope.received_ms > _OLD_BACKLOG_MS:
                self._isolator.isolate_partition(
                    partition, range(records[0].offset, records[-1].offset + 1), 1
                )

    async def _project_batch(self, records_by_partition: Mapping[int, Sequence[LogRecord]]) -> None:
        # If the previous commit fails meanwhile, it replaces both attributes, and this batch is dropped.
        partitions, graph_projector = self._partitions, self._graph_projector
        batch = RowBatch()
        offsets: dict[int, range] = {}
        for partition, records in records_by_partition.items():
            state = partitions.get(partition)
            if state is not None and state.accept_fetch(records[0].offset):
                builder = BatchBuilder(batch, partition, state.watermarks, graph_projector, self._rules)
                await self._project_records(builder, partition, state, records)
                offsets[partition] = range(records[0].offset, state.next_offset)
                if batch.column_edge_count > _MAX_BATCH_COLUMN_EDGES:
                    break
        if offsets:
            await self.flush()
            if self._partitions is partitions:
                self._commit_task = asyncio.create_task(self._commit_batch(batch, offsets))

    async def _project_records(
        self, builder: BatchBuilder, partition: int, state: PartitionState, records: Sequence[LogRecord]
    ) -> None:
        envelopes = [parse_envelope(dict(record.headers)) for record in records]
        await self._require_rules([envelope for envelope in envelopes if envelope])
        remaining_records = zip(records, envelopes, strict=True)
        while state.next_offset <= records[-1].offset:
            with self._deduplication_index.begin_write() as transaction:
                remaining_bytes = _YIELD_INTERVAL_BYTES
                for record, envelope in remaining_records:
                    body = record.value or b""
                    if envelope:
                        builder.add_delivery(transaction, record.offset, envelope, body)
                    else:
                        log.warning(
                            "Skipped record %d:%d, which Thalweg did not write.", partition, record.offset
                        )
                    state.next_offset = record.offset + 1
                    if (remaining_bytes := remaining_bytes - len(body)) < 0:
                        break
                transaction.advance_end_offset(partition, state.next_offset)
            await asyncio.sleep(0)
            if builder.batch.column_edge_count > _MAX_BATCH_COLUMN_EDGES:
                return

    async def _require_rules(self, envelopes: list[Envelope]) -> None:
        """Raise ConfigurationError if even the whole control topic lacks the rules of one of `envelopes`."""
        if not all(map(self._rules.has_rules, envelopes)):
            await synchronize_control_plane(self._control)
            if missing_ids := [envelope.id for envelope in envelopes if not self._rules.has_rules(envelope)]:
                raise ConfigurationError(
                    f"The control topic lacks the workspace or masking rules of delivery {missing_ids[0]}."
                )

    async def _commit_batch(self, batch: RowBatch, offsets: dict[int, range]) -> None:
        try:
            await self.committer.commit_batch(batch, offsets, self._graph_projector)
        except QueryError as error:
            self._isolate_failure(batch, offsets, error)
            return
        for partition, offset_range in offsets.items():
            self._isolator.record_success(partition, offset_range.stop)

    def _isolate_failure(self, batch: RowBatch, offsets: dict[int, range], error: QueryError) -> None:
        """Halve the batch size of each partition, and pause the partition if `batch` had only one record."""
        for partition, offset_range in offsets.items():
            self._isolator.isolate_partition(partition, offset_range, max(len(offset_range) // 2, 1))
        record_count = sum(map(len, offsets.values()))
        if record_count == 1:
            subjects = [f"delivery {row.id} of workspace {row.workspace}" for row in batch.deliveries]
            self._pause_partitions(
                offsets, f"Cannot commit {subjects[0] if subjects else 'a duplicate'}", error
            )
        else:
            log.warning("Cannot commit %d records; retrying in smaller batches. %s", record_count, error)
            self._discard_state()

    def _pause_partitions(self, partitions: Collection[int], message: str, error: QueryError) -> None:
        self._discard_state()
        for partition in partitions:
            self._monitor.record_query_error(partition, error.summary)
            delay_seconds = self._isolator.pause_partition(partition)
            log.error("%s, so partition %d pauses for %g s. %s", message, partition, delay_seconds, error)

    def _discard_state(self) -> None:
        self._partitions, self._graph_projector = {}, GraphProjector(self._clickhouse)
