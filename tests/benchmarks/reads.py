"""Read latency against Marquez, on a history small enough for Marquez to load."""

from tests.benchmarks import marquez
from tests.benchmarks.read_cases import time_reads, time_thalweg_reads
from tests.benchmarks.report import THALWEG_COLUMN, Table
from tests.benchmarks.thalweg import measure_batch_rate, run_thalweg
from tests.benchmarks.workloads import LayeredWorkload

_JOB_COUNT, _RUNS_PER_JOB = LayeredWorkload.DOMAIN_SIZE, 2


def run_benchmark(options):
    table, workload = Table("Reads"), LayeredWorkload()
    events = list(workload.generate_events(range(_JOB_COUNT), _RUNS_PER_JOB))
    with run_thalweg() as stack:
        measure_batch_rate(stack, api := stack.create_workspace(), events)
        table.add_column(THALWEG_COLUMN, time_thalweg_reads(stack, api, workload, _JOB_COUNT))
    if not options.alone:
        with marquez.run_marquez() as peer:
            for start in range(0, len(events), _JOB_COUNT):
                # One connection, because Marquez fails some concurrent requests.
                stored_count, _ = peer.ingest_events(events[start : start + _JOB_COUNT], 900, connections=1)
                assert stored_count == _JOB_COUNT
            time_reads(peer.port, "none", workload, _JOB_COUNT, 4, is_marquez=True)
            table.add_column(
                marquez.NAME, time_reads(peer.port, "none", workload, _JOB_COUNT, 9, is_marquez=True)
            )
        table.add_speedup_column(marquez.NAME)
    return table
