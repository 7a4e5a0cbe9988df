"""Ingest throughput for each interface and workload."""

import json
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks import marquez, rentgen, workloads
from tests.benchmarks.report import THALWEG_COLUMN, Table
from tests.benchmarks.thalweg import (
    get_disk_bytes,
    get_resident_mb,
    measure_batch_rate,
    measure_single_rate,
    measure_topic_rate,
    run_thalweg,
)
from tests.support.api_client import GRAPH_PATH
from tests.support.factories import generate_id, get_lab_path

_INTERFACES = {
    "single POSTs": measure_single_rate,
    "batches": measure_batch_rate,
    "bound topic": measure_topic_rate,
}
_REFERENCE_WORKLOAD = "4 KB"
_DISK_ROW = "Disk per event, bytes"


def run_benchmark(options):
    count = int(100_000 * options.scale)
    events_by_workload = {
        _REFERENCE_WORKLOAD: workloads.make_warehouse_events(count),
        "0.4 KB": workloads.make_warehouse_events(count // 2, columns=0),
        "200 KB": workloads.make_warehouse_events(count // 100 * 2, columns=800, jobs=100),
        "Real events": workloads.make_corpus_events(count // 4),
        "Unique jobs": workloads.make_unshared_events(count // 5),
    }
    events_by_workload = {workload: events for workload, events in events_by_workload.items() if events}
    warmup_events, table = workloads.make_warehouse_events(20_000), Table("Ingest")
    table.add_column(
        THALWEG_COLUMN,
        _measure_thalweg(events_by_workload, warmup_events, workloads.make_lab_events(count // 2)),
    )
    table.add_column(
        THALWEG_COLUMN, _measure_without_graph(events_by_workload[_REFERENCE_WORKLOAD], warmup_events)
    )
    if not options.alone:
        table.add_column(rentgen.NAME, _measure_rentgen(events_by_workload, warmup_events))
        table.add_column(
            marquez.NAME, _measure_marquez(events_by_workload, warmup_events, 30 * options.scale)
        )
        table.add_speedup_column(rentgen.NAME)
        table.add_speedup_column(marquez.NAME)
    return table


def _measure_thalweg(events_by_workload, warmup_events, lab_events):
    figures = {}
    with run_thalweg() as stack, _sample_memory(stack) as memory_samples:
        measure_single_rate(stack, stack.create_workspace(), warmup_events)
        for workload, events in events_by_workload.items():
            for interface, measure_rate in _INTERFACES.items():
                api = stack.create_workspace()
                figures[f"{workload}, {interface}, events/s"] = measure_rate(stack, api, events)
                _verify_graph(api, events)
            if workload == _REFERENCE_WORKLOAD:
                bytes_per_event, peak_mb = (
                    get_disk_bytes(stack) / (len(warmup_events) + len(_INTERFACES) * len(events)),
                    max(memory_samples),
                )
        for interface in list(_INTERFACES)[:2]:
            rate = _INTERFACES[interface](
                stack, stack.create_workspace(), lab_events, get_lab_path(generate_id())
            )
            figures[f"Lab events, {interface}, events/s"] = rate
    return figures | {
        _DISK_ROW: bytes_per_event,
        "Peak memory, 4 KB, MB": peak_mb,
        "Peak memory, all workloads, MB": max(memory_samples),
    }


def _measure_without_graph(events, warmup_events):
    figures = {}
    with run_thalweg(PYTHONPATH=str(Path(__file__).parent / "without_graph")) as stack:
        measure_single_rate(stack, stack.create_workspace(), warmup_events)
        for interface in list(_INTERFACES)[:2]:
            figures[f"{_REFERENCE_WORKLOAD}, {interface}, graph disabled, events/s"] = _INTERFACES[interface](
                stack, api := stack.create_workspace(), events
            )
            assert api.count("/v1/runs") == 0
    return figures


def _verify_graph(api, events):
    assert api.count("/v1/runs") == len(_collect_run_ids(events))
    last_event = next(event for event in map(json.loads, reversed(events)) if event.get("outputs"))
    nodes = api.read(GRAPH_PATH, runId=last_event["run"]["runId"])["nodes"]
    assert len(nodes) > len(last_event["outputs"]) and last_event["job"]["name"] in {
        node["name"] for node in nodes
    }


def _collect_run_ids(events):
    return {json.loads(event)["run"]["runId"] for event in events}


def _measure_rentgen(events_by_workload, warmup_events):
    figures = {}
    with rentgen.run_rentgen() as peer:
        peer.ingest_events(warmup_events)
        for workload, events in events_by_workload.items():
            initial_bytes, initial_run_count = peer.database.get_size_bytes(), peer.count_runs()
            rate = peer.ingest_events(events)
            figures |= {f"{workload}, {interface}, events/s": rate for interface in _INTERFACES}
            if workload == _REFERENCE_WORKLOAD:
                figures[_DISK_ROW] = (peer.database.get_size_bytes() - initial_bytes) / len(events)
                assert peer.count_runs() >= initial_run_count + len(_collect_run_ids(events))
    return figures


def _measure_marquez(events_by_workload, warmup_events, seconds):
    figures, warmup_events = {}, iter(warmup_events)
    with marquez.run_marquez() as peer:
        for _ in range(3):  # Marquez is slow until the JIT is warm and PostgreSQL has statistics
            peer.ingest_events(warmup_events, seconds / 2)
        for workload, events in events_by_workload.items():
            initial_bytes = peer.database.get_size_bytes()
            stored_count, rate = peer.ingest_events(
                events, seconds if workload == _REFERENCE_WORKLOAD else seconds / 3
            )
            figures |= {f"{workload}, {interface}, events/s": rate for interface in _INTERFACES}
            if workload == _REFERENCE_WORKLOAD:
                figures[_DISK_ROW] = (peer.database.get_size_bytes() - initial_bytes) / stored_count
    return figures


@contextmanager
def _sample_memory(stack):
    samples, stopped = [], threading.Event()

    def sample_memory():
        while not stopped.wait(1):
            samples.append(get_resident_mb(stack))

    threading.Thread(target=sample_memory, daemon=True).start()
    try:
        yield samples
    finally:
        stopped.set()
