"""Consuming every partition of a topic, and tracking how stale the consumed state is."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.config import get_consumer_config
from thalweg_infra.kafka.poll_loop import run_poll_loop
from thalweg_infra.kafka.records import Record, to_record
from thalweg_infra.settings import Settings

_CHECK_INTERVAL_SECONDS = 3.0
_MAX_STALENESS_SECONDS = 30.0
_RETRY_INTERVAL_SECONDS = 0.1


class Follower:
    """Passes each record to `handle_records` once, in offset order, on the event loop."""

    def __init__(
        self,
        settings: Settings,
        kafka_admin: KafkaAdmin,
        topic: str,
        handle_records: Callable[[list[Record]], None],
    ) -> None:
        self._consumer = Consumer(get_consumer_config(settings, "follower"))
        self._settings = settings
        self._kafka_admin = kafka_admin
        self._topic = topic
        self._handle_records = handle_records
        self._next_offsets: dict[int, int] = {}
        self._assigned_partitions: set[int] = set()
        self._pending_assignments: SimpleQueue[list[TopicPartition]] = SimpleQueue()
        self._has_started = False
        self._has_stopped = False
        self._progress_event = asyncio.Event()
        self._catch_up_lock = asyncio.Lock()
        self._synchronized_at = float("-inf")

    @property
    def is_synchronized(self) -> bool:
        """Whether the consumer recently reached the broker's end offsets.

        The absence of errors is not enough: a consumer gets none from a suspended broker.
        """
        return time.monotonic() - self._synchronized_at < _MAX_STALENESS_SECONDS

    async def run(self, start_offsets: dict[int, int]) -> None:
        """Consume until cancelled. A partition that is not in `start_offsets` is read from offset 0."""
        self._next_offsets, self._has_started = dict(start_offsets), True
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(
                    run_poll_loop(
                        self._settings,
                        self._topic,
                        self._consumer,
                        self._handle_messages,
                        self._assign_new_partitions,
                    )
                )
                while True:
                    with suppress(UnavailableError):
                        await self.catch_up(_MAX_STALENESS_SECONDS)
                    await asyncio.sleep(
                        _CHECK_INTERVAL_SECONDS if self.is_synchronized else _RETRY_INTERVAL_SECONDS
                    )
        finally:
            self._has_stopped = True
            self._progress_event.set()

    async def catch_up(self, timeout: float) -> None:
        """Return once every record that was written before this call has been handled.

        Raises UnavailableError after `timeout` seconds, and ConfigurationError if the topic lost records.
        """
        requested_at = time.monotonic()
        try:
            async with asyncio.timeout(timeout), self._catch_up_lock:
                if not self._has_started:
                    raise UnavailableError("This server is still starting.")
                if self._synchronized_at < requested_at:
                    await self._wait_for_end_offsets()
        except TimeoutError:
            raise UnavailableError(
                f"This server has not caught up with Kafka within {timeout:g} s."
            ) from None

    async def _wait_for_end_offsets(self) -> None:
        started_at = time.monotonic()
        end_offsets = await asyncio.to_thread(self._kafka_admin.fetch_end_offsets, self._topic)
        new_partitions = end_offsets.keys() - self._assigned_partitions
        for partition in new_partitions:
            offset = self._next_offsets.setdefault(partition, 0)
            if offset > end_offsets[partition]:
                raise ConfigurationError(
                    f"Partition {partition} of the Kafka topic {self._topic} has lost records: "
                    f"it ends at offset {end_offsets[partition]}, but was already read up to offset {offset}."
                )
        if new_partitions:  # in one call, because each assignment waits for the fetch in flight
            self._pending_assignments.put(
                [
                    TopicPartition(self._topic, partition, self._next_offsets[partition])
                    for partition in new_partitions
                ]
            )
            self._assigned_partitions |= new_partitions
        while any(
            self._next_offsets[partition] < end_offset for partition, end_offset in end_offsets.items()
        ):
            if self._has_stopped:
                raise UnavailableError("This server has stopped reading from Kafka.")
            self._progress_event.clear()
            await self._progress_event.wait()
        self._synchronized_at = started_at

    def _assign_new_partitions(self) -> None:
        while not self._pending_assignments.empty():
            topic_partitions = self._pending_assignments.get()
            # Without this request, librdkafka waits a second before it looks up the partition leaders.
            with suppress(KafkaException):
                self._consumer.list_topics(self._topic, timeout=1)
            self._consumer.incremental_assign(topic_partitions)

    def _handle_messages(self, messages: list[Message]) -> None:
        records = [to_record(message) for message in messages]
        self._handle_records(records)
        self._next_offsets.update({record.partition: record.offset + 1 for record in records})
        self._progress_event.set()
