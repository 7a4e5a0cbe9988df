"""Ingest from Kafka: each record of a bound topic becomes a delivery, as if it had been posted."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

from thalweg_infra.control_plane.client import ControlPlane
from thalweg_infra.errors import UnavailableError
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.producer import OrderedProducer, ProducerRecord
from thalweg_infra.kafka.topics import fetch_size_limits
from thalweg_infra.retry import retry_until_available
from thalweg_infra.settings import Settings
from thalweg_schemas import request_body
from thalweg_schemas.limits import SizeLimits
from thalweg_schemas.records.control import Binding, Workspace
from thalweg_schemas.records.delivery import DeduplicationScope, DeliveryRules, create_envelope, to_headers
from thalweg_streams.faust_adapter.consumer import BatchConsumer
from thalweg_streams.faust_adapter.handler import LogRecord, TopicPartition

log = logging.getLogger(__name__)

_RETRY_DELAY_SECONDS = 10
_CONTROL_PLANE_TIMEOUT_SECONDS = 5


async def consume_source_topics(settings: Settings, control: ControlPlane) -> None:
    """Consume the bound topics until cancelled, and follow changes to the bindings.

    Each topic has its own consumer and group, so that a failure on one topic does not stop the others.
    """
    control_changed = asyncio.Event()
    control.change_listeners.append(control_changed.set)
    tasks_by_topic: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as task_group:
        while True:
            control_changed.clear()
            for topic in tasks_by_topic.keys() - control.state.bindings.keys():
                tasks_by_topic.pop(topic).cancel()
            for topic in control.state.bindings.keys() - tasks_by_topic.keys():
                tasks_by_topic[topic] = task_group.create_task(_consume_topic(settings, control, topic))
            await control_changed.wait()


async def _consume_topic(settings: Settings, control: ControlPlane, topic: str) -> None:
    """Consume `topic` until cancelled, with a new consumer after any error."""
    while True:
        try:
            size_limits = await retry_until_available(
                f"read the topic {topic}", lambda: asyncio.to_thread(_check_topics, settings, topic)
            )
            group_id = settings.get_source_topic_group(topic)
            consumer = BatchConsumer(settings, group_id, [topic], None, read_committed=True)
            producer = OrderedProducer(settings, settings.deliveries_topic)
            handler = _SourceTopicHandler(consumer, control, producer, size_limits)
            await consumer.run(handler, handler.skip_offsets)
        except Exception as error:
            log.error("Cannot read the topic %s, retrying in %d s. %r", topic, _RETRY_DELAY_SECONDS, error)
            await asyncio.sleep(_RETRY_DELAY_SECONDS)


def _check_topics(settings: Settings, topic: str) -> SizeLimits:
    """Check the access to `topic`, and return the size limits of Thalweg's own topics. Blocks."""
    kafka_admin = KafkaAdmin(settings)
    with suppress(UnavailableError):  # One partition without a leader must not block the others.
        kafka_admin.fetch_end_offsets(
            topic
        )  # aiokafka reports no error for a topic that it may not describe.
    return fetch_size_limits(kafka_admin, settings)


class _SourceTopicHandler:
    """A BatchHandler that acknowledges a record once its delivery is durable. A replay writes a duplicate."""

    def __init__(
        self,
        consumer: BatchConsumer,
        control: ControlPlane,
        producer: OrderedProducer,
        size_limits: SizeLimits,
    ) -> None:
        self._consumer = consumer
        self._control = control
        self._producer = producer
        self._size_limits = size_limits
        self._next_offsets: dict[TopicPartition, int] = {}
        self._write_lock = asyncio.Lock()

    async def get_start_offsets(
        self, partitions: set[TopicPartition], *, rebalanced: bool
    ) -> dict[TopicPartition, int]:
        if rebalanced:
            self._next_offsets.clear()
        if new_partitions := partitions - self._next_offsets.keys():
            earliest_offsets = await self._consumer.fetch_earliest_offsets(new_partitions)
            committed_offsets = await self._consumer.fetch_committed_offsets(new_partitions)
            self._next_offsets |= {
                partition: earliest_offsets[partition] if offset is None else offset
                for partition, offset in committed_offsets.items()
            }
        return {partition: self._next_offsets[partition] for partition in partitions}

    async def process_batch(self, batch: Mapping[TopicPartition, Sequence[LogRecord]]) -> None:
        # The validation mode and the binding must be the current ones, not those of a lagging follower.
        await retry_until_available("read the control plane", self._synchronize_control_plane)
        topic, _ = next(iter(batch))
        if (binding := self._control.state.bindings.get(topic)) is None:
            return
        workspace = self._control.state.workspaces[binding.workspace or ""]
        rules = DeliveryRules(
            masking_revision=self._control.state.get_masking_revision(workspace.name),
            max_event_bytes=self._size_limits.max_event_bytes,
        )
        deliveries = [
            _build_delivery(binding, workspace, rules, partition, record, self._size_limits.max_body_bytes)
            for (_, partition), records in batch.items()
            for record in records
        ]

        async def send_and_flush() -> None:
            self._producer.send(deliveries)
            await asyncio.to_thread(self._producer.flush)

        async with self._write_lock:
            await retry_until_available("write deliveries", send_and_flush)
            for partition, records in batch.items():
                self._acknowledge(partition, records[-1].offset + 1)

    def skip_offsets(self, partition: TopicPartition, offsets: range) -> None:
        """Acknowledge `offsets`, which hold no visible record, if every record before them was written."""
        if self._next_offsets.get(partition) == offsets.start:
            self._acknowledge(partition, offsets.stop)

    async def on_offset_out_of_range(self, offsets: dict[TopicPartition, int]) -> None:
        earliest_offsets = await self._consumer.fetch_earliest_offsets(offsets)
        for (topic, partition), earliest_offset in earliest_offsets.items():
            log.error(
                "Partition %d of %s no longer has offset %d, so records may be lost. Resuming at offset %d.",
                *(partition, topic, offsets[topic, partition], earliest_offset),
            )
            self._next_offsets[topic, partition] = earliest_offset

    def get_poll_delay(self) -> float:
        return 0

    def raise_if_failed(self) -> None:
        """No work continues after `process_batch` has returned."""

    async def flush(self) -> None:
        async with self._write_lock:
            return

    def _acknowledge(self, partition: TopicPartition, next_offset: int) -> None:
        self._next_offsets[partition] = next_offset
        self._consumer.acknowledge(partition, next_offset)

    async def _synchronize_control_plane(self) -> None:
        if not self._control.is_synchronized:
            await self._control.catch_up(_CONTROL_PLANE_TIMEOUT_SECONDS)


def _build_delivery(
    binding: Binding,
    workspace: Workspace,
    rules: DeliveryRules,
    partition: int,
    record: LogRecord,
    max_body_bytes: int,
) -> ProducerRecord:
    body = record.value or b""
    stored_body = request_body.truncate_record(body, max_body_bytes)
    scope = DeduplicationScope(workspace.name, "event", None, binding.connector, binding.provider)
    metadata = request_body.inspect_stored_body(stored_body, "event", "single")
    source = f"{binding.topic}:{partition}:{record.offset}"
    envelope = create_envelope(scope, body, metadata, workspace.lenient, rules, source=source)
    return workspace.partition, envelope.id, stored_body, [*to_headers(envelope)]
