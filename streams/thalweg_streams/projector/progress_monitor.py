"""Detection of partitions on which the projector makes no progress, for readiness and for `status`."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from thalweg_infra.errors import UnavailableError
from thalweg_schemas.records.progress import STALL_TIMEOUT_SECONDS, ProgressReport, Stall, encode_report
from thalweg_schemas.timestamps import get_current_time_ms

log = logging.getLogger(__name__)

_CHECK_INTERVAL_SECONDS = 2


class ProgressMonitor:
    """Tracks the offsets of the assigned partitions, and commits each with a ProgressReport."""

    def __init__(
        self, fetch_end_offsets: Callable[[], dict[int, int]], commit_offset: Callable[[int, int, str], None]
    ) -> None:
        """`fetch_end_offsets` blocks. `commit_offset` queues a partition's next offset and its metadata."""
        self.pending_retries: dict[object, str] = {}
        self._fetch_end_offsets = fetch_end_offsets
        self._commit_offset = commit_offset
        self._next_offsets: dict[int, int] = {}
        self._backlog_since: dict[int, float] = {}
        self._query_errors: dict[int, str] = {}
        self._timed_out_partitions: set[int] = set()

    def track_partition(self, partition: int, committed_offset: int) -> None:
        self._next_offsets[partition] = committed_offset

    def record_commit(self, partition: int, next_offset: int) -> None:
        """Clear any stall of `partition`, and queue the commit of `next_offset`."""
        if partition in self._query_errors or partition in self._timed_out_partitions:
            log.warning("Partition %d makes progress again.", partition)
        self._next_offsets[partition] = next_offset
        self._clear_stall(partition)
        self._commit_offset(partition, next_offset, encode_report(ProgressReport(get_current_time_ms())))

    def record_query_error(self, partition: int, summary: str) -> None:
        self._query_errors[partition] = summary
        self._report_stalls()

    def get_stalls(self) -> dict[int, Stall]:
        """Return the reason for each stalled partition."""
        stall = Stall("slow_commit", f"The projector has committed nothing for {STALL_TIMEOUT_SECONDS} s.")
        if self.pending_retries:
            stall = Stall("dependency_unavailable", next(iter(self.pending_retries.values())))
        query_stalls = {
            partition: Stall("query_error", summary) for partition, summary in self._query_errors.items()
        }
        return dict.fromkeys(self._timed_out_partitions, stall) | query_stalls

    async def run(self, get_assignment: Callable[[], Collection[int]]) -> None:
        """Compare the offsets of the assigned partitions with the end of the log, until cancelled."""
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
            for partition in self._next_offsets.keys() - get_assignment():
                del self._next_offsets[partition]
                self._clear_stall(partition)
            with suppress(UnavailableError):  # the control plane's follower reports a Kafka outage
                self._check_backlogs(await asyncio.to_thread(self._fetch_end_offsets))
            self._report_stalls()

    def _check_backlogs(self, end_offsets: dict[int, int]) -> None:
        now = time.monotonic()
        for partition, next_offset in self._next_offsets.items():
            if end_offsets.get(partition, 0) <= next_offset:
                self._clear_stall(partition)
                continue
            backlog_seconds = now - self._backlog_since.setdefault(partition, now)
            if backlog_seconds > STALL_TIMEOUT_SECONDS and partition not in self._timed_out_partitions:
                self._timed_out_partitions.add(partition)
                log.warning("Partition %d is stalled. %s", partition, self.get_stalls()[partition].message)

    def _report_stalls(self) -> None:
        for partition, stall in self.get_stalls().items():
            if (next_offset := self._next_offsets.get(partition)) is not None:
                self._commit_offset(
                    partition, next_offset, encode_report(ProgressReport(get_current_time_ms(), stall))
                )

    def _clear_stall(self, partition: int) -> None:
        self._backlog_since.pop(partition, None)
        self._query_errors.pop(partition, None)
        self._timed_out_partitions.discard(partition)
