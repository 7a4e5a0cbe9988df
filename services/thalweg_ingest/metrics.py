"""The pipeline's Prometheus metrics, which are computed for each scrape."""

import math
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge

from thalweg_http.service import Context
from thalweg_infra.deduplication.index import IndexedDelivery
from thalweg_infra.errors import UnavailableError
from thalweg_ingest.delivery_log_writer import DeliveryLogWriter
from thalweg_ingest.pipeline_status import PipelineMonitor, WatermarksByPartition, get_age_seconds
from thalweg_ingest.stalls import fetch_stalls
from thalweg_schemas.records.control import Workspace


class _MetricFamilies:
    def __init__(self, registry: CollectorRegistry) -> None:
        def create_gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(f"thalweg_{name}", description, labels, registry=registry)

        def create_producer_counter(name: str, description: str) -> Counter:
            return Counter(f"thalweg_{name}", description, ("workspace", "provider"), registry=registry)

        self.kafka_up = create_gauge("kafka_up", "1 if Kafka is reachable.")
        self.clickhouse_up = create_gauge("clickhouse_up", "1 if ClickHouse is reachable.")
        self.lag = create_gauge("lag_deliveries", "Log records that are not yet projected.", "partition")
        self.oldest_age = create_gauge(
            "oldest_unprojected_seconds", "Age of the oldest unprojected delivery.", "partition"
        )
        self.topic_lag = create_gauge(
            "topic_lag_records", "Records of a bound topic that are not yet consumed.", "workspace", "topic"
        )
        self.stalled = create_gauge(
            "projector_stalled", "1 while a backlog makes no progress.", "partition", "reason"
        )
        self.last_seen = create_gauge(
            "producer_last_seen_seconds", "Unix time of a producer's last delivery.", "workspace", "provider"
        )
        self.items = create_producer_counter("producer_items", "Items delivered.")
        self.rejected_items = create_producer_counter("producer_rejected_items", "Items rejected.")


class PipelineMetrics:
    def __init__(self, context: Context, log_writer: DeliveryLogWriter, monitor: PipelineMonitor) -> None:
        self._context = context
        self._log_writer = log_writer
        self._monitor = monitor

    async def collect(self, registry: CollectorRegistry, workspaces: list[Workspace]) -> None:
        """Add the metrics to `registry`. Those with a `workspace` label cover only `workspaces`."""
        families = _MetricFamilies(registry)
        all_watermarks = await self._monitor.fetch_watermarks()
        families.clickhouse_up.set(all_watermarks is not None)
        with suppress(UnavailableError):
            await self._collect_projector_metrics(families, all_watermarks)
            families.kafka_up.set(1)
            for workspace in workspaces:
                for topic, lag in (await self._monitor.fetch_topic_lags(workspace.name)).items():
                    families.topic_lag.labels(workspace.name, topic).set(math.nan if lag is None else lag)
        for workspace in workspaces:
            for producer in await self._monitor.fetch_producer_statistics(workspace, all_watermarks):
                labels = workspace.name, producer.provider or ""
                families.last_seen.labels(*labels).set(producer.last_seen_ms / 1000)
                families.items.labels(*labels).inc(producer.item_count)
                families.rejected_items.labels(*labels).inc(producer.rejected_item_count)

    async def _collect_projector_metrics(
        self, families: _MetricFamilies, all_watermarks: WatermarksByPartition | None
    ) -> None:
        projected_offsets = await self._monitor.fetch_projected_offsets(all_watermarks)
        await self._log_writer.catch_up()
        oldest_by_partition = self._collect_lag(families, projected_offsets)
        for partition, stall in (await fetch_stalls(self._context, oldest_by_partition)).items():
            families.stalled.labels(partition, stall.reason).set(1)

    def _collect_lag(
        self, families: _MetricFamilies, projected_offsets: dict[int, int]
    ) -> dict[int, IndexedDelivery]:
        """Set the lag gauges, and return the oldest unprojected delivery of each partition that has one."""
        transaction = self._log_writer.read_index()
        oldest_by_partition = {}
        for partition, end_offset in transaction.get_end_offsets().items():
            projected_offset = projected_offsets.get(partition, -1)
            oldest = next(iter(transaction.list_deliveries_after(partition, projected_offset, 1)), None)
            families.lag.labels(partition).set(max(end_offset - 1 - projected_offset, 0) if oldest else 0)
            families.oldest_age.labels(partition).set(get_age_seconds(oldest) if oldest else 0)
            if oldest:
                oldest_by_partition[partition] = oldest
        return oldest_by_partition
