"""The same work on one million events and on ten million, with ten times the jobs and datasets."""

import itertools
import statistics
import time

from tests.benchmarks.read_cases import time_thalweg_reads
from tests.benchmarks.report import Table
from tests.benchmarks.thalweg import (
    get_disk_bytes,
    get_resident_mb,
    measure_batch_rate,
    measure_single_rate,
    run_thalweg,
)
from tests.benchmarks.ui_pages import time_ui_pages
from tests.benchmarks.workloads import LayeredWorkload
from tests.support.waiting import wait_until
from thalweg_infra.clickhouse.accounts import VIEWS

_JOB_COUNT, _RUNS_PER_JOB, _ROUND_COUNT = 100_000, 50, 3
_BATCHED_EVENT_COUNT, _SINGLE_EVENT_COUNT = 40_000, 10_000


def run_benchmark(options):
    jobs = max(int(_JOB_COUNT * options.scale), 10 * LayeredWorkload.DOMAIN_SIZE)
    with run_thalweg() as small, run_thalweg() as large:
        histories = {"1x": History(small, jobs // 10), "10x": History(large, jobs)}
        for history in histories.values():
            history.load_events()
        table = _measure_interleaved(histories)
        table["`rebuild`, events/s", "1x"] = histories["1x"].measure_rebuild_rate()
    return table


def _measure_interleaved(histories):
    """Alternate the histories, because machine speed drifts by as much as the effect being measured."""
    table = Table("Growth")
    for measure_step in (
        History.measure_ingest,
        History.measure_restart,
        History.measure_reads,
        History.measure_sizes,
    ):
        rounds = {column: [] for column in histories}
        for _, (column, history) in itertools.product(range(_ROUND_COUNT), histories.items()):
            rounds[column].append(measure_step(history))
            history.wait_for_merges()
        for column, column_rounds in rounds.items():
            table.add_column(
                column,
                {
                    row: statistics.median(figures[row] for figures in column_rounds)
                    for row in column_rounds[0]
                },
            )
    return table


class History:
    def __init__(self, stack, job_count):
        self.stack, self.api, self.workload, self.job_count = (
            stack,
            stack.create_workspace(),
            LayeredWorkload(),
            job_count,
        )
        self._additional_events = self.workload.generate_events(range(job_count), _BATCHED_EVENT_COUNT)

    def load_events(self):
        measure_batch_rate(
            self.stack, self.api, self.workload.generate_events(range(self.job_count), _RUNS_PER_JOB)
        )
        self.wait_for_merges()

    def wait_for_merges(self):
        """Block until ClickHouse is idle, so that its merges do not slow the other history's measurement."""
        time.sleep(1)  # merges start shortly after the last insert
        wait_until(lambda: self.stack.run_sql("SELECT count() FROM system.merges") == "0", 600, interval=1)

    def measure_ingest(self):
        batched, singles = (
            list(itertools.islice(self._additional_events, count))
            for count in (_BATCHED_EVENT_COUNT, _SINGLE_EVENT_COUNT)
        )
        return {
            "Batches, events/s": measure_batch_rate(self.stack, self.api, batched),
            "Single POSTs, events/s": measure_single_rate(self.stack, self.api, singles),
            "Memory after ingest, MB": get_resident_mb(self.stack),
        }

    def measure_restart(self):
        self.stack.up.stop()
        return {
            "Restart, ms": _time_call_ms(self.stack.start),
            "First catalog request after restart, ms": _time_call_ms(self.api.read, "/v1/namespaces"),
        }

    def measure_reads(self):
        arguments = self.stack, self.api, self.workload, self.job_count
        figures = time_thalweg_reads(*arguments) | time_ui_pages(*arguments)
        for view in VIEWS:
            sql = f"SELECT count() FROM {view} WHERE workspace = '{self.api.workspace}'"
            figures[f"`count()` of `{view}`, ms"] = _time_call_ms(self.stack.run_sql, sql)
        return figures

    def measure_sizes(self):
        return {
            "Events": self.api.count(),
            "Jobs (one dataset each)": self.job_count,
            "Disk per event, bytes": get_disk_bytes(self.stack) / self.api.count(),
        }

    def measure_rebuild_rate(self):
        started = time.monotonic()
        with self.stack.start_cli("rebuild", "--workspace", self.api.workspace) as rebuild:
            assert rebuild.wait(3_600) == 0
        return self.api.count() / (time.monotonic() - started)


def _time_call_ms(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return (time.perf_counter() - started) * 1000
