"""Bisection of a batch that ClickHouse rejects, so that only the partition of the bad delivery stalls."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

_MIN_RETRY_DELAY_SECONDS = 1.0
_MAX_RETRY_DELAY_SECONDS = 30.0


@dataclass
class _Isolation:
    max_record_count: int
    end_offset: int  # the isolation ends when the partition reaches it
    retry_delay: float = 0
    retry_at: float = 0


class FailureIsolator:
    """An isolated partition commits alone. Its batch size halves on a failure and doubles on a success."""

    def __init__(self) -> None:
        self._isolations: dict[int, _Isolation] = {}

    def split_batches[R](self, records: Mapping[int, Sequence[R]]) -> Iterator[dict[int, Sequence[R]]]:
        """Yield one batch for all ordinary partitions, and then one for each isolated partition."""
        record_limits = {
            partition: self._isolations[partition].max_record_count
            for partition in records
            if partition in self._isolations
        }
        yield {partition: batch for partition, batch in records.items() if partition not in record_limits}
        for partition, max_record_count in record_limits.items():
            yield {partition: records[partition][:max_record_count]}

    def is_paused(self, partition: int) -> bool:
        isolation = self._isolations.get(partition)
        return isolation is not None and time.monotonic() < isolation.retry_at

    def isolate_partition(self, partition: int, offsets: range, max_record_count: int) -> None:
        """Commit at most `max_record_count` records of `partition` next, and isolate it through `offsets`."""
        isolation = self._isolations.setdefault(partition, _Isolation(max_record_count, offsets.stop))
        isolation.max_record_count = max_record_count
        isolation.end_offset = max(isolation.end_offset, offsets.stop)

    def pause_partition(self, partition: int) -> float:
        """Pause `partition` with exponential backoff, and return the delay in seconds."""
        isolation = self._isolations.setdefault(partition, _Isolation(1, 0))
        delay = min(max(2 * isolation.retry_delay, _MIN_RETRY_DELAY_SECONDS), _MAX_RETRY_DELAY_SECONDS)
        isolation.retry_delay, isolation.retry_at = delay, time.monotonic() + delay
        return delay

    def record_success(self, partition: int, next_offset: int) -> None:
        """Double the batch size of `partition`, or end its isolation if `next_offset` is past it."""
        if (isolation := self._isolations.pop(partition, None)) and next_offset < isolation.end_offset:
            self._isolations[partition] = _Isolation(2 * isolation.max_record_count, isolation.end_offset)
