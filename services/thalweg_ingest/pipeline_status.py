"""Projector lag, source topic lag and producer statistics, for the status route and for metrics.

Lag is computed from Kafka and the deduplication index, because it is needed when ClickHouse is down.
"""

import asyncio
import logging
from contextlib import suppress

from thalweg_http.service import Context
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.errors import QueryError
from thalweg_infra.clickhouse.tables import deliveries, watermarks
from thalweg_infra.clickhouse.tables.deliveries import ProducerStatistics
from thalweg_infra.deduplication.index import IndexedDelivery
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_ingest.delivery_log_writer import DeliveryLogWriter
from thalweg_ingest.delivery_status import DeliveryStatusService
from thalweg_ingest.response_models import ProducerStatus, Stall, Status, TopicStatus
from thalweg_ingest.stalls import fetch_stalls
from thalweg_schemas.records.control import Workspace
from thalweg_schemas.rows.events import Watermark
from thalweg_schemas.timestamps import get_current_time_ms

log = logging.getLogger(__name__)

_MAX_PRODUCERS = 1_000
_MAX_OFFSETS_PER_QUERY = 2_000_000
_WATERMARK_TIMEOUT_SECONDS = 1.5

type WatermarksByPartition = dict[int, list[Watermark]]


class PipelineMonitor:
    def __init__(
        self,
        context: Context,
        log_writer: DeliveryLogWriter,
        status_service: DeliveryStatusService,
        clickhouse: ClickHouse,
    ) -> None:
        self._context = context
        self._log_writer = log_writer
        self._status_service = status_service
        self._clickhouse = clickhouse
        # By workspace: the last aggregated log offset, and the statistics by provider.
        self._producer_totals: dict[str, tuple[int, dict[str | None, ProducerStatistics]]] = {}

    async def fetch_status(self, workspace: Workspace) -> Status:
        """Raise UnavailableError if Kafka is down. A ClickHouse outage is reported in the result."""
        all_watermarks = await self.fetch_watermarks()
        projected_offset = (await self.fetch_projected_offsets(all_watermarks)).get(workspace.partition, -1)
        waiting_count, oldest = 0, None
        async for delivery in self._status_service.iter_deliveries_after(
            workspace.partition, workspace.name, projected_offset
        ):
            waiting_count, oldest = waiting_count + 1, oldest or delivery
        topic_lags = await self.fetch_topic_lags(workspace.name)
        is_clickhouse_up = all_watermarks is not None
        return Status(
            workspace_id=workspace.name,
            lenient=workspace.lenient,
            clickhouse_up=is_clickhouse_up,
            event_count=_get_watermark(workspace, all_watermarks).event_count if is_clickhouse_up else None,
            waiting_delivery_count=waiting_count,
            oldest_waiting_seconds=get_age_seconds(oldest) if oldest else None,
            stall=await self._fetch_stall(workspace, projected_offset) if oldest else None,
            topics=[TopicStatus(topic, lag) for topic, lag in topic_lags.items()],
            producers=[
                ProducerStatus.from_statistics(statistics)
                for statistics in await self.fetch_producer_statistics(workspace, all_watermarks)
            ],
        )

    async def fetch_watermarks(self) -> WatermarksByPartition | None:
        """Return None if ClickHouse is unavailable, times out or rejects the query."""
        try:
            with suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(_WATERMARK_TIMEOUT_SECONDS):
                    return await watermarks.list_watermarks_by_partition(self._clickhouse)
        except QueryError as error:  # the status must still report why the projector is stalled
            log.error("Cannot read the watermarks. %s", error)
        return None

    async def fetch_projected_offsets(self, all_watermarks: WatermarksByPartition | None) -> dict[int, int]:
        """Return the last projected offset by partition.

        Without `all_watermarks`, use the projector's committed offsets, which are about 0.5 s behind.
        """
        if all_watermarks is not None:
            return {
                partition: watermarks.get_last_projected_offset(partition_watermarks)
                for partition, partition_watermarks in all_watermarks.items()
            }
        kafka_admin, settings = self._context.kafka_admin, self._context.settings
        committed_offsets = await asyncio.to_thread(
            kafka_admin.fetch_committed_offsets, settings.projector_group, settings.deliveries_topic
        )
        return {partition: offset - 1 for partition, offset in committed_offsets.items()}

    async def fetch_topic_lags(self, workspace: str) -> dict[str, int | None]:
        """Return the unconsumed record count of each topic bound to `workspace`, or None if it is unknown."""
        bindings = self._context.control.state.bindings
        topics = sorted(topic for topic, binding in bindings.items() if binding.workspace == workspace)
        lags = await asyncio.gather(*(asyncio.to_thread(self._fetch_topic_lag, topic) for topic in topics))
        return dict(zip(topics, lags, strict=True))

    async def fetch_producer_statistics(
        self, workspace: Workspace, all_watermarks: WatermarksByPartition | None
    ) -> list[ProducerStatistics]:
        """Return the producers of `workspace`, most recently seen first.

        Each call aggregates only new deliveries. While ClickHouse is down, it returns the previous totals.
        """
        projected_offset = _get_watermark(workspace, all_watermarks).log_offset
        last_offset, totals = self._producer_totals.get(workspace.name, (-1, {}))
        with suppress(UnavailableError, QueryError):
            while last_offset < projected_offset:
                range_end = min(last_offset + _MAX_OFFSETS_PER_QUERY, projected_offset)
                deltas = await deliveries.list_producer_statistics(
                    self._clickhouse, workspace.name, last_offset, range_end
                )
                # Build a new dict, because a concurrent call may be adding the same range to the old one.
                totals = totals | {
                    delta.provider: delta.merge(totals[delta.provider]) if delta.provider in totals else delta
                    for delta in deltas
                }
                last_offset = range_end
                self._producer_totals[workspace.name] = last_offset, totals
        return sorted(totals.values(), key=lambda producer: -producer.last_seen_ms)[:_MAX_PRODUCERS]

    async def _fetch_stall(self, workspace: Workspace, projected_offset: int) -> Stall | None:
        partition = workspace.partition
        (oldest,) = self._log_writer.read_index().list_deliveries_after(partition, projected_offset, 1)
        stalls = await fetch_stalls(self._context, {partition: oldest})
        if (stall := stalls.get(partition)) is None:
            return None
        delivery_id = oldest.envelope.id if oldest.envelope.workspace == workspace.name else None
        return Stall(stall.reason, stall.message, delivery_id)

    def _fetch_topic_lag(self, topic: str) -> int | None:
        """Blocks on requests to Kafka."""
        kafka_admin, group = self._context.kafka_admin, self._context.settings.get_source_topic_group(topic)
        try:
            committed_offsets = kafka_admin.fetch_committed_offsets(group, topic)
            start_offsets = kafka_admin.fetch_start_offsets(topic)
            end_offsets = kafka_admin.fetch_end_offsets(topic)
        except UnavailableError, ConfigurationError:
            return None
        return sum(
            max(end_offset - max(committed_offsets.get(partition, 0), start_offsets.get(partition, 0)), 0)
            for partition, end_offset in end_offsets.items()
        )


def get_age_seconds(delivery: IndexedDelivery) -> float:
    return max(get_current_time_ms() - delivery.envelope.received_ms, 0) / 1000


def _get_watermark(workspace: Workspace, all_watermarks: WatermarksByPartition | None) -> Watermark:
    for watermark in (all_watermarks or {}).get(workspace.partition, []):
        if watermark.workspace == workspace.name:
            return watermark
    return Watermark(workspace.name, 0)
