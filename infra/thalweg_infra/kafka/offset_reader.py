"""Blocking reads of records by partition and offset, without joining a consumer group."""

import threading
import time
from collections.abc import Iterator

from confluent_kafka import Consumer, KafkaError, TopicPartition

from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.kafka.config import get_consumer_config
from thalweg_infra.kafka.poll_loop import raise_if_unauthorized
from thalweg_infra.kafka.records import Record, to_record
from thalweg_infra.settings import Settings

_READ_TIMEOUT_SECONDS = 3.0
_POLL_TIMEOUT_SECONDS = 30


def read_records(
    settings: Settings, topic: str, partition: int, end_offset: int, start_offset: int = 0
) -> Iterator[Record]:
    """Block. Yield the record at every offset from `start_offset` up to, but excluding, `end_offset`.

    Raises ConfigurationError if an offset has no record, and UnavailableError on a timeout.
    """
    consumer = Consumer(get_consumer_config(settings, "reader"))
    try:
        consumer.assign([TopicPartition(topic, partition, start_offset)])
        for offset in range(start_offset, end_offset):
            while (message := consumer.poll(_POLL_TIMEOUT_SECONDS)) is not None and (
                error := message.error()
            ):
                raise_if_unauthorized(settings, topic, error)
                if error.code() == KafkaError._AUTO_OFFSET_RESET:
                    break
            if message is None:
                raise UnavailableError(f"A Kafka fetch timed out after {_POLL_TIMEOUT_SECONDS} s.")
            if message.error() or message.offset() != offset:
                raise ConfigurationError(
                    f"Partition {partition} of {topic} has lost the record at offset {offset}."
                )
            yield to_record(message)
    finally:
        consumer.close()


class OffsetReader:
    """Reads single records of a topic. Thread-safe."""

    def __init__(self, settings: Settings, topic: str) -> None:
        self._topic = topic
        self._lock = threading.Lock()
        # Prefetched records are wasted, and a pending fetch delays the next read.
        minimal_prefetch = {
            "queued.min.messages": 1,
            "fetch.wait.max.ms": 1,
            "max.partition.fetch.bytes": 65_536,
        }
        self._consumer = Consumer(get_consumer_config(settings, "reader") | minimal_prefetch)

    def read_value(self, partition: int, offset: int) -> bytes:
        """Block. Return the record's value. Raises UnavailableError on a timeout."""
        deadline = time.monotonic() + _READ_TIMEOUT_SECONDS
        with self._lock:
            self._consumer.assign([TopicPartition(self._topic, partition, offset)])
            try:
                while (remaining_seconds := deadline - time.monotonic()) > 0:
                    message = self._consumer.poll(remaining_seconds)
                    if message is not None and not message.error() and message.offset() == offset:
                        return message.value() or b""
            finally:
                self._consumer.unassign()
        raise UnavailableError(f"A Kafka fetch timed out after {_READ_TIMEOUT_SECONDS:g} s.")
