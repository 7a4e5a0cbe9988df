"""Latency at a fixed arrival rate: from POST to subscriber, and of reads under write load."""

import asyncio
import bisect
import random
import resource
import time
from datetime import datetime

import uvloop

from tests.benchmarks.load_generator import build_request, send_at_fixed_rate, subscribe
from tests.benchmarks.report import Table, compute_median_ms, compute_p99_ms
from tests.benchmarks.thalweg import measure_batch_rate, measure_single_rate, run_thalweg
from tests.benchmarks.workloads import WarehouseWorkload, generate_run_id, make_warehouse_events, render_event
from tests.support.api_client import EVENTS_PATH, GRAPH_PATH, SINGLE_EVENT_PATH, STREAM_PATH

_READS = {
    "Event page": EVENTS_PATH,
    "100 runs": "/v1/runs",
    "One job": "/v1/jobs?namespace=scheduler&name=dag_50.task_1000",
    "Graph": f"{GRAPH_PATH}?kind=job&namespace=scheduler&name=dag_50.task_1000&depth=5",
}


def run_benchmark(options):
    table, seconds = Table("Live"), 20 * options.scale
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    def add_latencies(row, latencies):
        table[f"{row}, ms", "Median"], table[f"{row}, ms", "p99"] = (
            compute_median_ms(latencies),
            compute_p99_ms(latencies),
        )

    with run_thalweg() as stack:
        api, other_api = stack.create_workspace(), stack.create_workspace()
        measure_single_rate(stack, api, make_warehouse_events(20_000))
        half_capacity = measure_single_rate(stack, api, make_warehouse_events(40_000)) / 2
        table["Half of capacity, events/s", "Median"] = half_capacity
        for name, rate in ("10 events/s", 10), ("half of capacity", half_capacity):
            response_latencies, arrivals = uvloop.run(_measure_fan_out(stack, api, rate, seconds, [None]))
            add_latencies(f"POST to 202, at {name}", response_latencies)
            add_latencies(f"POST to subscriber, at {name}", arrivals)
        runs = [generate_run_id(random.Random(index), time.time()) for index in range(10_000)]
        for name, filters in ("1,000 subscribers", [None] * 1_000), ("10,000 filtered by run", runs):
            add_latencies(
                f"To {name}, at 100 events/s",
                uvloop.run(_measure_fan_out(stack, api, 100, seconds, filters))[1],
            )
        for name, rate in ("idle", 0), ("under half of capacity", half_capacity):
            for read, latencies in uvloop.run(_measure_reads_under_load(stack, api, rate, seconds)).items():
                add_latencies(f"{read}, {name}", latencies)
        add_latencies(
            "POST to subscriber, another workspace saturated",
            uvloop.run(_measure_with_saturated_neighbor(stack, api, other_api, seconds)),
        )
        table["Catch-up from history, events/s", "Median"] = uvloop.run(_measure_catch_up_rate(stack, api))
    return table


async def _measure_fan_out(stack, api, rate, seconds, runs):
    """Return response and subscriber latencies in seconds. `runs` has each subscriber's filter or None."""
    workload, rng, subscribers = WarehouseWorkload(), random.Random(1), []
    api.deliver({})  # returns once all earlier deliveries are projected
    with api.subscribe() as subscription:
        since = subscription.since
    for index, run in enumerate(runs):
        request = build_request("GET", STREAM_PATH + (f"?runId={run.decode()}" if run else ""), api.token)
        subscribers.append(await subscribe(stack.port, request, records_sequences=index % 50 == 0))

    def build_next_request(due):
        run = rng.choice(runs)
        event = render_event(workload.templates[0], b"RUNNING", run, due) if run else workload(due)
        return build_request("POST", SINGLE_EVENT_PATH, api.token, event)

    await asyncio.sleep(1)  # excludes the cost of opening the streams
    initial_count = api.count()
    response_latencies = await send_at_fixed_rate(stack.port, rate, seconds, build_next_request)
    while await asyncio.to_thread(api.count) < initial_count + len(response_latencies):  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    await asyncio.sleep(2)  # the upper bound of measurable fan-out latency
    for subscriber in subscribers:
        subscriber.transport.close()
    return response_latencies, _compute_arrival_latencies(
        api, since, len(response_latencies), dict(zip(subscribers, runs, strict=True))
    )


def _compute_arrival_latencies(api, since, count, runs):
    """Return the latency of each event at each subscriber, and assert that none was missed."""
    due = {}
    with api.subscribe(since=since) as subscription:
        for event in subscription.read_events(count):
            sent = int(event["sequence"]), datetime.fromisoformat(event["extras"]["eventTime"]).timestamp()
            for key in (None, event["runId"].encode()):
                due.setdefault(key, []).append(sent)
    seconds = []
    for subscriber, run in runs.items():
        expected, arrivals = due.get(run, []), subscriber.arrivals
        assert subscriber.sequences in (None, [sequence for sequence, _ in expected])
        seconds += [
            arrivals[bisect.bisect(arrivals, (sequence,))][1] - sent_at for sequence, sent_at in expected
        ]
    return seconds


async def _measure_reads_under_load(stack, api, rate, seconds):
    workload = WarehouseWorkload()
    await asyncio.sleep(5)  # merges from the previous measurement would skew this one

    async def time_read(index, path):
        await asyncio.sleep(0.5 + index / 10)  # staggers the readers
        return await send_at_fixed_rate(
            stack.port, 2.5, seconds, lambda _: build_request("GET", path, api.token), 8
        )

    write_load = send_at_fixed_rate(
        stack.port,
        rate,
        seconds + 1,
        lambda _: build_request("POST", SINGLE_EVENT_PATH, api.token, workload()),
    )
    _, *latencies = await asyncio.gather(
        write_load, *(time_read(*pair) for pair in enumerate(_READS.values()))
    )
    return dict(zip(_READS, latencies, strict=True))


async def _measure_with_saturated_neighbor(stack, api, other_api, seconds):
    events = make_warehouse_events(int(7_000 * seconds))
    saturation = asyncio.to_thread(measure_batch_rate, stack, other_api, events)
    _, (_, arrivals) = await asyncio.gather(saturation, _measure_fan_out(stack, api, 10, seconds, [None]))
    return arrivals


async def _measure_catch_up_rate(stack, api):
    with api.subscribe() as subscription:
        last_sequence, started = int(subscription.since), time.time()
    subscriber = await subscribe(
        stack.port, build_request("GET", f"{STREAM_PATH}?since=0", api.token), records_sequences=False
    )
    async with asyncio.timeout(600):
        while subscriber.arrivals[-1][0] < last_sequence:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    subscriber.transport.close()
    return api.count() / (subscriber.arrivals[-1][1] - started)
