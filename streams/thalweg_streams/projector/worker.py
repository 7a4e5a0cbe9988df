"""The projector role: the consumer of the `deliveries` topic, the source topics and the background tasks."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import closing

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.migrator import prepare_database
from thalweg_infra.control_plane.client import ControlPlane
from thalweg_infra.deduplication.index import DeduplicationIndex
from thalweg_infra.errors import ConfigurationError, RestartError, UnavailableError
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.producer import OrderedProducer
from thalweg_infra.retry import pending_retries, retry_until_available
from thalweg_infra.settings import Settings
from thalweg_schemas.rows.graph import RebuildRow
from thalweg_streams.faust_adapter.consumer import BatchConsumer
from thalweg_streams.faust_adapter.handler import LogRecord, TopicPartition
from thalweg_streams.projector.background_tasks import copy_connector_rules, poll_clickhouse
from thalweg_streams.projector.core import Projector, synchronize_control_plane
from thalweg_streams.projector.flush_rate_limiter import FlushRateLimiter
from thalweg_streams.projector.progress_monitor import ProgressMonitor
from thalweg_streams.source_topics import consume_source_topics

_CLICKHOUSE_TIMEOUT_SECONDS = 120


class ProjectorWorker:
    def __init__(
        self, settings: Settings, log_id: str, kafka_admin: KafkaAdmin, control: ControlPlane
    ) -> None:
        self._settings = settings
        self._log_id = log_id
        self._control = control
        topic = settings.deliveries_topic
        self._consumer = BatchConsumer(
            settings, settings.projector_group, [topic], settings.projector_instance
        )
        self._monitor = ProgressMonitor(
            lambda: kafka_admin.fetch_end_offsets(topic),
            lambda partition, offset, metadata: self._consumer.acknowledge(
                (topic, partition), offset, metadata
            ),
        )

    def require_ready(self) -> None:
        """Raise UnavailableError unless the projector has joined its group and no partition is stalled."""
        if not self._consumer.has_joined:
            raise UnavailableError("The projector has not joined its group.")
        for partition, stall in self._monitor.get_stalls().items():
            raise UnavailableError(f"The projector is stalled on partition {partition}. {stall.message}")

    async def run(self) -> None:
        """Project until cancelled, and then wait for the commit in progress."""
        settings, log_id, control = self._settings, self._log_id, self._control
        producer = OrderedProducer(settings, settings.events_topic)
        async with (
            ClickHouse(settings, timeout=_CLICKHOUSE_TIMEOUT_SECONDS) as clickhouse,
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(consume_source_topics(settings, control))
            await retry_until_available(
                "set up ClickHouse", lambda: prepare_database(clickhouse, settings, log_id)
            )
            await synchronize_control_plane(control)
            rejection_count = len(control.state.rejection_requests)
            control.change_listeners.append(lambda: _require_no_new_rejection(control, rejection_count))
            # A rejection invalidates the index: any projector may have indexed the rejected events.
            index_id = f"{log_id} {rejection_count}" if rejection_count else log_id
            index_directory = settings.data_dir / "ledgers" / "projector"
            with closing(DeduplicationIndex(index_directory, index_id)) as deduplication_index:
                projector = Projector(clickhouse, deduplication_index, producer, control, self._monitor)
                handler = _DeliveryTopicHandler(self._consumer, projector)
                tasks.create_task(copy_connector_rules(control, clickhouse))
                tasks.create_task(poll_clickhouse(clickhouse, projector.committer, handler.set_rebuilds))
                tasks.create_task(self._consumer.claim_new_partitions())
                tasks.create_task(
                    self._monitor.run(lambda: {partition for _, partition in self._consumer.assignment})
                )
                pending_retries.set(self._monitor.pending_retries)
                await self._consumer.run(handler)


def _require_no_new_rejection(control: ControlPlane, rejection_count: int) -> None:
    """Raise RestartError for a new request. Only recovery decides one, so no commit can race with it."""
    if len(control.state.rejection_requests) > rejection_count:
        raise RestartError(
            "An operator has requested a rejection. The projector applies it when it restarts."
        )


class _DeliveryTopicHandler:
    """The BatchHandler that passes the records of the `deliveries` topic to a Projector."""

    def __init__(self, consumer: BatchConsumer, projector: Projector) -> None:
        self._consumer = consumer
        self._projector = projector
        self._rate_limiter = FlushRateLimiter()
        self._rebuilds: list[RebuildRow] = []

    async def get_start_offsets(
        self, partitions: set[TopicPartition], *, rebalanced: bool
    ) -> dict[TopicPartition, int]:
        projector = self._projector
        if rebalanced:
            await projector.reset_partitions()
        active_partitions = [
            (topic, number) for topic, number in partitions if not projector.is_paused(number)
        ]
        new_partitions = [
            (topic, number) for topic, number in active_partitions if not projector.has_resumed(number)
        ]
        if new_partitions:
            committed_offsets = await self._consumer.fetch_committed_offsets(new_partitions)
            await projector.resume_partitions(
                {number: offset or 0 for (_, number), offset in committed_offsets.items()}
            )
        for rebuild in self._rebuilds:
            await projector.finish_rebuild(rebuild)
        return {
            (topic, number): projector.get_next_offset(number)
            for topic, number in active_partitions
            if projector.has_resumed(number)
        }

    async def process_batch(self, batch: Mapping[TopicPartition, Sequence[LogRecord]]) -> None:
        start_cpu_time = time.thread_time()  # In wall time, a busy machine would look like a higher load.
        await self._projector.process_batch({number: records for (_, number), records in batch.items()})
        self._rate_limiter.record_flush(
            time.monotonic(),
            time.thread_time() - start_cpu_time,
            self._projector.committer.last_commit_seconds,
        )

    async def on_offset_out_of_range(self, offsets: dict[TopicPartition, int]) -> None:
        raise ConfigurationError(f"Kafka no longer has the next offsets to project: {offsets}.")

    def get_poll_delay(self) -> float:
        return self._rate_limiter.get_delay(time.monotonic())

    def raise_if_failed(self) -> None:
        self._projector.raise_if_failed()

    async def flush(self) -> None:
        await self._projector.flush()

    def set_rebuilds(self, rebuilds: list[RebuildRow]) -> None:
        """Set the rebuilds to finish before the next fetch."""
        self._rebuilds = rebuilds
