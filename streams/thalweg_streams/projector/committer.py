"""Commits projected rows in the only order that is safe if the process crashes between any two steps."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import deliveries, events, snapshots, watermarks
from thalweg_infra.clickhouse.tables.inserts import insert_with_retry
from thalweg_infra.errors import RestartError
from thalweg_infra.kafka.producer import OrderedProducer
from thalweg_infra.retry import gather_all, retry_until_available
from thalweg_schemas.records.event import build_event_headers
from thalweg_schemas.rows.events import EventRow, Watermark
from thalweg_schemas.rows.graph import Generation, RebuildRow
from thalweg_streams.graph.projector import GraphProjector
from thalweg_streams.graph.rebuild import project_stored_events
from thalweg_streams.graph.rows import GraphRows
from thalweg_streams.projector.batch_builder import RowBatch
from thalweg_streams.projector.progress_monitor import ProgressMonitor


class Committer:
    """Writes to ClickHouse and the `events` topic. Writes retry transient errors, and raise QueryError."""

    def __init__(self, clickhouse: ClickHouse, producer: OrderedProducer, monitor: ProgressMonitor) -> None:
        self.last_commit_seconds = 0.0
        self._clickhouse = clickhouse
        self._producer = producer
        self._monitor = monitor
        self._durable_watermarks: dict[str, Watermark] = {}

    async def commit_batch(
        self, batch: RowBatch, offsets: Mapping[int, range], graph_projector: GraphProjector
    ) -> None:
        """Commit `batch`, which was projected from `offsets` of each partition with `graph_projector`."""
        start_time = time.monotonic()
        # Rows before watermarks, or a reader could pass an event that appears later.
        await self._insert_rows(batch, graph_projector)
        # Watermarks before the topic, or a subscriber that falls back to ClickHouse would find a gap.
        await self._write_watermarks(
            [
                self._set_last_topology_position(watermark, batch.graph_rows.get(workspace))
                for workspace, watermark in batch.watermarks.items()
            ]
        )
        # The topic before the offsets, or a crash would leave stored events unpublished.
        await self.publish_events([(batch.watermarks[row.workspace], row) for row in batch.events])
        for partition, offset_range in offsets.items():
            self._monitor.record_commit(partition, offset_range.stop)
        self.last_commit_seconds = time.monotonic() - start_time

    async def publish_events(self, rows: Sequence[tuple[Watermark, EventRow | events.StoredEvent]]) -> None:
        """Publish each event to its watermark's partition, and return once Kafka has acknowledged all."""

        async def send_and_flush() -> None:
            self._producer.send(
                (
                    watermark.log_partition,
                    watermark.workspace,
                    row.body,
                    build_event_headers(row.sequence, row.previous_sequence),
                )
                for watermark, row in rows
            )
            await asyncio.to_thread(self._producer.flush)

        if rows:
            await retry_until_available("publish events", send_and_flush)

    async def switch_generation(
        self, watermark: Watermark, rebuild: RebuildRow, graph_projector: GraphProjector
    ) -> Watermark:
        """Complete the generation of `rebuild` up to `watermark`, and return the stored new watermark."""
        generation, position = Generation(rebuild.workspace, rebuild.generation), rebuild.position
        while position < watermark.event_count:
            position = await project_stored_events(
                self._clickhouse, graph_projector, generation, position, watermark.event_count
            )
        watermark = watermark._replace(generation=rebuild.generation, structure_until=watermark.event_count)
        await self._write_watermarks([watermark])
        return watermark

    def track_watermarks(self, stored_watermarks: Mapping[str, Watermark]) -> None:
        """Record that `stored_watermarks`, by workspace, are durable in ClickHouse."""
        self._durable_watermarks |= stored_watermarks

    async def verify_watermarks(self) -> None:
        """Raise RestartError if ClickHouse is behind a durable watermark. Does not retry UnavailableError.

        That happens if ClickHouse is replaced with an older copy. To continue would leave a gap in the rows.
        """
        expected_watermarks = self._durable_watermarks.copy()
        stored_by_partition = await watermarks.list_watermarks_by_partition(self._clickhouse)
        stored_offsets = {
            watermark.workspace: watermark.log_offset
            for partition_watermarks in stored_by_partition.values()
            for watermark in partition_watermarks
        }
        if any(
            stored_offsets.get(workspace, -1) < watermark.log_offset
            for workspace, watermark in expected_watermarks.items()
        ):
            raise RestartError(
                "ClickHouse has lost committed rows. The projector replays them from Kafka when it restarts."
            )

    async def _insert_rows(self, batch: RowBatch, graph_projector: GraphProjector) -> None:
        await gather_all(
            graph_projector.write_rows(list(batch.graph_rows.values())),
            insert_with_retry(self._clickhouse, events, batch.events),
            insert_with_retry(self._clickhouse, snapshots, batch.snapshots),
            insert_with_retry(self._clickhouse, deliveries, batch.deliveries),
        )

    async def _write_watermarks(self, new_watermarks: list[Watermark]) -> None:
        async def verify_and_insert() -> None:
            await self.verify_watermarks()
            await watermarks.insert_rows(self._clickhouse, new_watermarks)
            self.track_watermarks({watermark.workspace: watermark for watermark in new_watermarks})

        await retry_until_available(f"write to {watermarks.TABLE}", verify_and_insert)

    def _set_last_topology_position(self, watermark: Watermark, graph_rows: GraphRows | None) -> Watermark:
        """Return `watermark` with `structure_until` set. `graph_rows` must already be written."""
        if graph_rows is not None and graph_rows.changes_topology:
            return watermark._replace(structure_until=watermark.event_count)
        durable_watermark = self._durable_watermarks.get(watermark.workspace, watermark)
        return watermark._replace(structure_until=durable_watermark.structure_until)
