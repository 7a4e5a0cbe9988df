"""Runs Thalweg with default settings, and measures throughput through each ingest interface."""

import itertools
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.benchmarks.load_generator import build_request, send_closed_loop
from tests.support.api_client import BATCH_PATH, SINGLE_EVENT_PATH
from tests.support.kafka import produce_records
from tests.support.processes import suspend_process
from tests.support.stack import Stack
from tests.support.waiting import wait_until

_MAX_BATCH_ITEMS, _MAX_BATCH_BYTES = 200, 4_000_000
_TIMEOUT_SECONDS = 3_600
_SOURCE_TOPIC_PREFIX = "producers."


@contextmanager
def run_thalweg(**environ):
    with (
        tempfile.TemporaryDirectory() as directory,
        Stack(Path(directory), THALWEG_WORKERS="", **environ) as stack,
    ):
        yield stack


def measure_single_rate(stack, api, events, path=SINGLE_EVENT_PATH):
    return _measure_rate(stack, api, 128, path, ((1, event) for event in events))


def measure_batch_rate(stack, api, events, path=BATCH_PATH):
    def generate_batches(events):
        for first in events:
            batch = [
                first,
                *itertools.islice(events, min(_MAX_BATCH_ITEMS, _MAX_BATCH_BYTES // len(first)) - 1),
            ]
            yield len(batch), b"[%s]" % b",".join(batch)

    return _measure_rate(stack, api, 4, path, generate_batches(iter(events)))


def measure_topic_rate(stack, api, events):
    """Return events/s from a prefilled topic, as data-rentgen is measured."""
    stack.run_cli(
        "topic", "bind", topic := _SOURCE_TOPIC_PREFIX + api.workspace, "--workspace", api.workspace
    )
    produce_records(stack.settings, topic, [b"{}"])
    wait_until(lambda: api.count("/api/v1/deliveries"))  # the consumer has joined its group
    with ExitStack() as suspensions:
        for process in stack.list_processes():
            if "projector" in process.cmdline():
                suspensions.enter_context(suspend_process(process))
        produce_records(stack.settings, topic, events)
    started = time.monotonic()
    _wait_for_event_count(api, len(events))
    seconds = time.monotonic() - started
    stack.run_cli("topic", "unbind", topic)
    return len(events) / seconds


def get_resident_mb(stack):
    return sum(process.memory_info().rss for process in stack.list_processes()) / 1e6


def get_disk_bytes(stack):
    """Return the size of the data directory, excluding source topics and inactive ClickHouse parts."""
    total_bytes = 0
    for path in stack.data_dir.rglob("*"):
        if not path.parent.name.startswith(_SOURCE_TOPIC_PREFIX):
            with suppress(FileNotFoundError):
                total_bytes += path.lstat().st_blocks * 512
    return total_bytes - int(stack.run_sql("SELECT sum(bytes_on_disk) FROM system.parts WHERE NOT active"))


def _measure_rate(stack, api, connections, path, bodies):
    """Return events/s until the last event is readable, which implies that it is in the graph."""
    initial_count, sent_count, started = api.count(), 0, time.monotonic()

    def build_next_request():
        nonlocal sent_count
        count, body = next(bodies, (0, None))
        sent_count += count
        return body and build_request("POST", path, api.token, body)

    statuses = send_closed_loop(stack.port, connections, build_next_request, _TIMEOUT_SECONDS)
    assert statuses.keys() <= {200, 202}, statuses
    _wait_for_event_count(api, initial_count + sent_count)
    return sent_count / (time.monotonic() - started)


def _wait_for_event_count(api, count):
    # A long interval, because each poll loads the system under test.
    wait_until(lambda: api.count() >= count, _TIMEOUT_SECONDS, interval=0.1)
    assert api.count() == count
