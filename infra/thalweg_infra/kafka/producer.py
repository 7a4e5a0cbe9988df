"""Kafka producers. Both require the acknowledgement of every in-sync replica."""

import logging
import time
from collections.abc import Iterable, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.kafka.config import get_client_config
from thalweg_infra.kafka.errors import MissingAclError, RecordTooLargeError
from thalweg_infra.settings import Settings
from thalweg_schemas.limits import (
    MAX_DELIVERY_RECORD_BYTES,
    MAX_EVENT_RECORD_BYTES,
    MIN_RECORD_BYTES,
    RECORD_OVERHEAD_BYTES,
)

log = logging.getLogger(__name__)

# The partition, the key, the value and the headers.
ProducerRecord = tuple[int, str | bytes | None, bytes, list[tuple[str, Any]]]

# `max.message.bytes` limits a batch. Every topic accepts this size, and a larger record is sent alone.
_MAX_BATCH_BYTES = MIN_RECORD_BYTES - RECORD_OVERHEAD_BYTES
_LOG_INTERVAL_SECONDS = 10

# lz4 cannot expand more than 255 times, which bounds a consumer's memory for one fetch.
_PRODUCER_CONFIG = {
    "acks": "all",
    "compression.type": "lz4",
    "delivery.report.only.error": True,
    "batch.size": _MAX_BATCH_BYTES,
}


class FireAndForgetProducer:
    """A record may be written twice, late or never, so the caller must read the topic for the outcome."""

    def __init__(self, settings: Settings, topic: str, timeout_seconds: float) -> None:
        self._topic = topic
        self._next_log_time = 0.0
        config = get_client_config(settings) | _PRODUCER_CONFIG
        config |= {
            "message.max.bytes": MAX_DELIVERY_RECORD_BYTES,
            "message.timeout.ms": int(timeout_seconds * 1000),
            "queue.buffering.max.kbytes": 262_144,
            "max.in.flight.requests.per.connection": 1,
            "on_delivery": self._log_rejection,
        }
        # A single record is sent immediately. Without `linger.ms`, the first of a batch would be sent alone.
        self._single_record_producer = Producer(config | {"linger.ms": 0})
        self._batch_producer = Producer(config | {"linger.ms": 0.5})

    def connect(self) -> None:
        """Block. Connect in advance, so that the first record does not wait. Raises UnavailableError."""
        try:
            for producer in self._single_record_producer, self._batch_producer:
                producer.list_topics(self._topic, timeout=2)
        except KafkaException as error:
            raise UnavailableError("Cannot connect to Kafka.") from error

    def send(self, records: Sequence[ProducerRecord]) -> None:
        produce = (self._single_record_producer if len(records) == 1 else self._batch_producer).produce
        for partition, key, value, headers in records:
            try:
                produce(self._topic, value, key, partition, headers=headers)
            except BufferError, KafkaException:
                continue  # dropped: the caller times out waiting for the record

    def discard_failures(self) -> None:
        """Release failed records, which occupy the producer's queue until this is called."""
        self._single_record_producer.poll(0)
        self._batch_producer.poll(0)

    def _log_rejection(self, error: KafkaError | None, _: Message) -> None:
        rejection = _translate_rejection(self._topic, error) if error else None
        if rejection and time.monotonic() >= self._next_log_time:
            self._next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS
            log.error("%s", rejection)


class OrderedProducer:
    """Writes records in order and reports the outcome in `flush`. Not thread-safe."""

    def __init__(self, settings: Settings, topic: str, *, idempotent: bool = True) -> None:
        """`idempotent` preserves the order across retries, but delays the first write by up to a second."""
        self._topic = topic
        self._config = (
            get_client_config(settings)
            | _PRODUCER_CONFIG
            | {
                "enable.idempotence": idempotent,
                "message.max.bytes": MAX_EVENT_RECORD_BYTES,
                "message.timeout.ms": 10_000,
                "queue.buffering.max.messages": 0,
                "linger.ms": 50,  # `flush` does not wait for it
                "on_delivery": self._record_failure,
            }
        )
        self._producer = Producer(self._config)
        self._failure: KafkaError | None = None
        # The records after one that the broker may reject for its size. They must not take its offset.
        self._deferred_records: list[ProducerRecord] | None = None

    def send(self, records: Iterable[ProducerRecord]) -> None:
        """Queue `records`. None is guaranteed to be durable before `flush` returns."""
        if self._deferred_records is not None:
            self._deferred_records += records
            return
        produce, remaining_records = self._producer.produce, iter(records)
        try:
            for partition, key, value, headers in remaining_records:
                produce(self._topic, value, key, partition, headers=headers)
                if len(value) > _MAX_BATCH_BYTES:
                    self._deferred_records = list(remaining_records)
                    return
        except KafkaException as error:
            self._failure = error.args[0]

    def flush(self) -> None:
        """Block until all records are acknowledged. After an error, any of them may have been written.

        Raises MissingAclError or RecordTooLargeError if a retry cannot succeed, else UnavailableError.
        """
        while True:
            try:
                self._producer.flush()
            except KafkaException as error:
                self._failure = error.args[0]
            except SystemError as error:
                # After a fatal error, confluent-kafka calls `on_delivery` with the exception still set.
                if not isinstance(error.__cause__, KafkaException):
                    raise
                self._failure = error.__cause__.args[0]
            deferred_records, self._deferred_records = self._deferred_records, None
            if failure := self._failure:
                # An idempotent producer does not recover from every error, and a new one is cheap.
                self._producer, self._failure = Producer(self._config), None
                if rejection := _translate_rejection(self._topic, failure):
                    raise rejection
                raise UnavailableError("Kafka did not acknowledge a write.") from KafkaException(failure)
            if not deferred_records:
                return
            self.send(deferred_records)

    def _record_failure(self, error: KafkaError | None, _: Message) -> None:
        self._failure = self._failure or error


def _translate_rejection(topic: str, error: KafkaError) -> ConfigurationError | None:
    # A principal that may write to no topic is denied a producer id, with the cluster's error code.
    if error.code() in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED):
        return MissingAclError("Write", "topic", topic)
    if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
        return RecordTooLargeError(topic)
    return None
