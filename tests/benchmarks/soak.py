"""Soak test: 1 event/s for an hour with a subscriber and a reader. Resource use should stay flat."""

import asyncio

import uvloop

from tests.benchmarks.load_generator import build_request, send_at_fixed_rate, subscribe
from tests.benchmarks.report import Table
from tests.benchmarks.thalweg import run_thalweg
from tests.benchmarks.workloads import WarehouseWorkload
from tests.support.api_client import SINGLE_EVENT_PATH, STREAM_PATH
from tests.support.waiting import wait_until

_SAMPLE_COUNT = 6
_PART_COUNT_SQL = "SELECT countIf(active), count() FROM system.parts WHERE database = 'thalweg'"


def run_benchmark(options):
    table, seconds = Table("Soak test"), 3_600 * options.scale / _SAMPLE_COUNT
    with run_thalweg() as stack:
        uvloop.run(_run_soak_test(stack, stack.create_workspace(), seconds, table))
    return table


async def _run_soak_test(stack, api, seconds, table):
    workload, sent_count = WarehouseWorkload(jobs=200), 0
    subscriber = await subscribe(
        stack.port, build_request("GET", STREAM_PATH, api.token), records_sequences=True
    )
    processes = {name: stack.get_child(name) for name in ("api", "projector", "kafka", "clickhouse")}
    for step in range(1, _SAMPLE_COUNT + 1):
        initial_cpu_seconds = sum(sum(process.cpu_times()[:2]) for process in processes.values())
        latencies, _ = await asyncio.gather(
            send_at_fixed_rate(
                stack.port,
                1,
                seconds,
                lambda _: build_request("POST", SINGLE_EVENT_PATH, api.token, workload()),
                4,
            ),
            send_at_fixed_rate(
                stack.port, 0.2, seconds, lambda _: build_request("GET", "/v1/runs", api.token), 4
            ),
        )
        sent_count += len(latencies)
        figures = {f"{name}, MB": process.memory_info().rss / 1e6 for name, process in processes.items()}
        figures["Active parts"], figures["All parts"] = map(int, stack.run_sql(_PART_COUNT_SQL).split())
        figures["Cores"] = (
            sum(sum(p.cpu_times()[:2]) for p in processes.values()) - initial_cpu_seconds
        ) / seconds
        table.add_column(f"{step * seconds / 60:.0f} min", figures)
    await asyncio.to_thread(wait_until, lambda: len(subscriber.sequences) >= sent_count)
    assert len(subscriber.sequences) == sent_count == api.count()
