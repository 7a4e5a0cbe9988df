"""Multiple worker processes per role."""

import re
import signal

import httpx

from tests.support.api_client import STREAM_PATH
from tests.support.factories import make_run_event
from tests.support.processes import has_exited, suspend_process
from tests.support.stack import Stack
from tests.support.waiting import wait_until


def list_workers(stack, role):
    return [
        process for process in stack.list_processes() if not has_exited(process) and role in process.cmdline()
    ]


def test_workers_share_port_deduplication_metrics_and_readiness(tmp_path):
    with Stack(tmp_path, THALWEG_WORKERS="2") as stack:
        api, event = stack.create_client(stack.first_token), make_run_event()
        first_worker, second_worker = list_workers(stack, "ingest")
        assert len(list_workers(stack, "projector")) == 2

        duplicates = []
        for suspended_worker in (first_worker, second_worker):  # The other worker accepts the connection.
            with suspend_process(suspended_worker), stack.create_client(stack.first_token) as new_client:
                duplicates.append(new_client.send_body(event).json()["duplicate"])
        assert duplicates == [False, True]
        counts = re.findall(
            r'thalweg_deliveries_total\{outcome="(\w+)",worker="(\d)"\} 1', api.get("/metrics").text
        )
        assert [sorted(column) for column in zip(*counts, strict=True)] == [["duplicate", "new"], ["0", "1"]]
        assert all(
            stack.create_workspace().deliver(make_run_event())["state"] == "projected" for _ in range(3)
        )

        first_worker.send_signal(signal.SIGKILL)
        assert httpx.get(f"{stack.url}/readyz").status_code == 503
        wait_until(stack.up.is_ready)

        replica = stack.start_server("read", THALWEG_WORKERS="2")
        reader = stack.create_client(stack.first_token, url=replica.url)
        assert reader.count() == 1
        children = replica.list_children()
        with reader.stream("GET", STREAM_PATH):
            assert (len(children), replica.stop()) == (3, 0)  # Two workers and the watchdog.
        assert all(map(has_exited, children))
