"""Batches of records from aiokafka's buffers, filled round-robin across partitions."""

import random
import time
from collections import deque
from collections.abc import Set

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from thalweg_schemas.limits import MIB
from thalweg_streams.faust_adapter import compat

_LARGE_BATCH_BYTES = 20 * MIB
_SMALL_BATCH_BYTES = 6 * MIB
_SMALL_BATCH_PERIOD_SECONDS = 10
_RECORD_OVERHEAD_BYTES = 1_000
_BYTES_PER_ROUND = 200_000
_MAX_RECORDS_PER_ROUND = 16
_EXTRA_FETCH_TIMEOUT_MS = 20
_UNLIMITED_BACKOFF_SECONDS = 21 * 86_400

type RecordsByPartition = dict[TopicPartition, list[ConsumerRecord]]
type SkippedOffsets = dict[TopicPartition, range]


class BatchFetcher:
    """Chooses the batch size.

    Large batches clear a backlog fastest, but a record of another partition waits for about three of them.
    So batches are small while one partition keeps up beside another's backlog.
    """

    def __init__(self, *, read_committed: bool) -> None:
        self.has_backlog = False
        self._read_committed = read_committed
        self._small_batches_until = 0.0

    async def fetch_batch(
        self,
        consumer: AIOKafkaConsumer,
        start_offsets: dict[TopicPartition, int],
        timeout: float,
        was_delayed: bool,
    ) -> tuple[RecordsByPartition, SkippedOffsets]:
        """Return the records from `start_offsets`, and the offsets after them that hold no visible record.

        Those offsets are transaction markers, aborted records and compacted records. Waits up to `timeout`
        seconds for a first record. `was_delayed` says that the caller has slept for a poll delay. Runs on the
        consumer's thread.
        """
        _pause_inactive_partitions(consumer, start_offsets.keys())
        for partition, offset in start_offsets.items():
            if (
                not compat.has_position(consumer, partition)
                or compat.get_position(consumer, partition) != offset
            ):
                consumer.seek(partition, offset)
        assignment_token = compat.get_assignment_token(consumer)
        is_small = self.has_backlog and time.monotonic() < self._small_batches_until
        max_bytes = _SMALL_BATCH_BYTES if is_small else _LARGE_BATCH_BYTES
        is_busy = was_delayed or self.has_backlog
        batch, is_full = await _read_batch(consumer, list(start_offsets), max_bytes, timeout, is_busy)
        if compat.get_assignment_token(consumer) is not assignment_token:
            return {}, {}  # A rebalance has reset the positions during the fetch.

        next_offsets = start_offsets | {
            partition: records[-1].offset + 1 for partition, records in batch.items()
        }
        positions = {partition: compat.get_position(consumer, partition) for partition in start_offsets}
        skipped_offsets = {
            partition: range(next_offset, positions[partition])
            for partition, next_offset in next_offsets.items()
            if positions[partition] > next_offset
        }
        get_end_offset = consumer.last_stable_offset if self._read_committed else consumer.highwater
        lags = {
            partition: max((get_end_offset(partition) or 0) - position, 0)
            for partition, position in positions.items()
        }
        self.has_backlog = is_full or sum(lags.values()) > sum(map(len, batch.values()))
        if self.has_backlog and any(lags.values()) and not all(lags[partition] for partition in batch):
            self._small_batches_until = time.monotonic() + _SMALL_BATCH_PERIOD_SECONDS
        _configure_prefetch(consumer, has_backlog=self.has_backlog)
        return batch, skipped_offsets


def _pause_inactive_partitions(consumer: AIOKafkaConsumer, active_partitions: Set[TopicPartition]) -> None:
    """Also drop their buffered records, which would block every fetch from their broker."""
    paused_partitions = consumer.paused()
    for partition in consumer.assignment() - active_partitions - paused_partitions:
        consumer.pause(partition)
    # A fetch that was in flight can also have buffered records for a partition that was paused earlier.
    for partition in compat.get_buffered_partitions(consumer) - active_partitions:
        consumer.seek(partition, compat.get_position(consumer, partition))
    if resumed_partitions := paused_partitions & active_partitions:
        consumer.resume(*resumed_partitions)


async def _read_batch(
    consumer: AIOKafkaConsumer,
    partitions: list[TopicPartition],
    max_bytes: int,
    timeout: float,
    is_busy: bool,
) -> tuple[RecordsByPartition, bool]:
    """Return `(batch, is_full)`, where `is_full` says that the batch has reached `max_bytes`."""
    batch: RecordsByPartition = {}
    remaining_bytes = await _fill_from_buffers(consumer, partitions, batch, max_bytes)
    # The buffered records were fetched a while ago, so a busy topic is worth one more round trip.
    if remaining_bytes > 0 and (is_busy or not batch):
        timeout_ms = _EXTRA_FETCH_TIMEOUT_MS if batch else timeout * 1000
        first_record = await consumer.getmany(*partitions, timeout_ms=timeout_ms, max_records=1)
        for partition, records in first_record.items():
            batch.setdefault(partition, []).extend(records)
        remaining_bytes = await _fill_from_buffers(consumer, partitions, batch, remaining_bytes)
    return batch, remaining_bytes <= 0


async def _fill_from_buffers(
    consumer: AIOKafkaConsumer,
    partitions: list[TopicPartition],
    batch: RecordsByPartition,
    remaining_bytes: int,
) -> int:
    """Add buffered records to `batch` round-robin, and return what is left of `remaining_bytes`.

    aiokafka limits only the record count, and a record can be 8 MiB, so each round reads few records.
    """
    # Shuffle, so that no partition starves when `remaining_bytes` is exhausted in the first round.
    queue = deque((partition, 1) for partition in random.sample(partitions, len(partitions)))
    while queue and remaining_bytes > 0:
        partition, max_records = queue.popleft()
        if records := (await consumer.getmany(partition, max_records=max_records)).get(partition):
            batch.setdefault(partition, []).extend(records)
            sizes = [record.serialized_value_size + _RECORD_OVERHEAD_BYTES for record in records]
            remaining_bytes -= sum(sizes)
            queue.append((partition, min(_BYTES_PER_ROUND // max(sizes) + 1, _MAX_RECORDS_PER_ROUND)))
    return remaining_bytes


def _configure_prefetch(consumer: AIOKafkaConsumer, *, has_backlog: bool) -> None:
    """Fetch the other partitions while one partition has buffered records, but only during a backlog.

    In a backlog, records stay buffered for seconds. Otherwise that request would only delay the next fetch,
    because aiokafka has one fetch in flight for each broker.
    """
    if has_backlog:
        compat.set_fetch_timing(consumer, prefetch_backoff_seconds=0, max_wait_ms=50)
    else:
        compat.set_fetch_timing(
            consumer, prefetch_backoff_seconds=_UNLIMITED_BACKOFF_SECONDS, max_wait_ms=1_500
        )
