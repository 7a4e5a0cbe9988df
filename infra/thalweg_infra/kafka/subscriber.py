"""Consuming a topic from its current end, in a single-member consumer group."""

import asyncio
import time
import uuid
from contextlib import suppress
from typing import Protocol

from confluent_kafka import OFFSET_END, Consumer, KafkaException, Message, TopicPartition

from thalweg_infra.errors import UnavailableError
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.config import get_consumer_config
from thalweg_infra.kafka.poll_loop import run_poll_loop
from thalweg_infra.kafka.records import Record, to_record
from thalweg_infra.settings import Settings

_IDLE_TIMEOUT_SECONDS = 5


class RecordHandler(Protocol):
    """`has_subscribers` is called on the polling thread, and the other methods on the event loop."""

    def has_subscribers(self) -> bool: ...

    def accepts_key(self, key: bytes | None) -> bool: ...

    def handle_records(self, records: list[Record]) -> None: ...

    def on_assignment(self) -> None:
        """Called when consumption starts or resumes. Earlier records may have been skipped."""


async def subscribe_to_topic(
    settings: Settings, kafka_admin: KafkaAdmin, topic: str, handler: RecordHandler
) -> None:
    """Pass new records to `handler`, until cancelled. Fetching pauses while it has no subscribers."""
    loop = asyncio.get_running_loop()
    consumer = Consumer(
        get_consumer_config(settings, f"read.{uuid.uuid4()}") | {"auto.offset.reset": "latest"}
    )
    is_fetching, last_subscribed_at = True, time.monotonic()

    def assign_end_offsets(_: Consumer, topic_partitions: list[TopicPartition]) -> None:
        nonlocal is_fetching
        # librdkafka would resolve OFFSET_END only some time after `on_assignment`.
        try:
            end_offsets = kafka_admin.fetch_end_offsets(topic)
        except UnavailableError:
            end_offsets = {}
        partition_ids = [topic_partition.partition for topic_partition in topic_partitions]
        consumer.assign(
            [
                TopicPartition(topic, partition, end_offsets.get(partition, OFFSET_END))
                for partition in partition_ids
            ]
        )
        consumer.resume(topic_partitions)
        is_fetching = True
        loop.call_soon_threadsafe(handler.on_assignment)

    def update_pause_state() -> None:
        nonlocal is_fetching, last_subscribed_at
        with suppress(KafkaException):  # raised during a rebalance; the next poll retries
            if handler.has_subscribers():
                last_subscribed_at = time.monotonic()
                if not is_fetching:
                    assign_end_offsets(consumer, consumer.assignment())
            elif is_fetching and time.monotonic() > last_subscribed_at + _IDLE_TIMEOUT_SECONDS:
                consumer.pause(consumer.assignment())
                is_fetching = False

    def handle_messages(messages: list[Message]) -> None:
        handler.handle_records(
            [to_record(message) for message in messages if handler.accepts_key(message.key())]
        )

    consumer.subscribe([topic], on_assign=assign_end_offsets)
    await run_poll_loop(settings, topic, consumer, handle_messages, update_pause_state)
