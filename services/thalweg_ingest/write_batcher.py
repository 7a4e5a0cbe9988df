"""Batching of concurrent records, since a write of 50 records costs Kafka about as much as a write of one."""

import asyncio
import math
from collections.abc import Callable

from thalweg_infra.kafka.producer import ProducerRecord

_MAX_LINGER_SECONDS = 0.02
_IDLE_TIMEOUT_SECONDS = 0.002


class WriteBatcher:
    """Writes a batch as soon as it is as large as the previous one.

    Clients that wait for each response send their next records together, so the size repeats. A record that
    arrives during a write shows that the clients are not in lockstep. The batch is then written once records
    stop arriving, or after _MAX_LINGER_SECONDS.
    """

    def __init__(
        self, write_batch: Callable[[list[ProducerRecord]], None], get_pending_count: Callable[[], int]
    ) -> None:
        """`get_pending_count` returns the number of records that are buffered here or in flight."""
        self._write_batch = write_batch
        self._get_pending_count = get_pending_count
        self._records: list[ProducerRecord] = []
        self._expected_batch_size: float = 1
        self._timer: asyncio.TimerHandle | None = None

    def add_record(self, record: ProducerRecord) -> None:
        self._records.append(record)
        if self._get_pending_count() > len(self._records):
            self._expected_batch_size = math.inf
        if len(self._records) >= self._expected_batch_size:
            self._flush_batch()
        elif self._timer is None:
            self._flush_when_idle(asyncio.get_running_loop().time() + _MAX_LINGER_SECONDS, 0)

    def _flush_when_idle(self, deadline: float, previous_count: int) -> None:
        loop, record_count = asyncio.get_running_loop(), len(self._records)
        if loop.time() >= deadline or previous_count == record_count == self._get_pending_count():
            self._flush_batch()
        else:
            self._timer = loop.call_later(
                _IDLE_TIMEOUT_SECONDS, self._flush_when_idle, deadline, record_count
            )

    def _flush_batch(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        records, self._records, self._timer = self._records, [], None
        self._expected_batch_size = len(records)
        self._write_batch(records)
