"""Background writers that continue through faults and record the acknowledged requests."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from tests.support.factories import generate_id, get_lab_path, make_lab_event, make_run_event
from tests.support.waiting import wait_until

_RETRY_DELAY_SECONDS = 0.05


@contextmanager
def write_continuously(api, writer_count=4, pause_seconds=0.002):
    """Yield a list that receives `(body, path, delivery_id)` for each acknowledged request."""
    acknowledged, stop_requested = [], threading.Event()

    def run_writer():
        for index in range(100_000):
            if stop_requested.is_set():
                return
            request = (
                ([make_lab_event()] * 3, get_lab_path(generate_id()))
                if index % 2
                else (make_run_event(), "/api/v1/lineage")
            )
            try:
                receipt = api.send_body(*request)
            except httpx.TransportError:
                stop_requested.wait(_RETRY_DELAY_SECONDS)
                continue
            assert receipt.status_code in (202, 503), receipt.text
            if receipt.is_success:
                acknowledged.append((*request, receipt.json()["delivery_id"]))
            stop_requested.wait(pause_seconds)

    with ThreadPoolExecutor(writer_count) as pool:
        futures = [pool.submit(run_writer) for _ in range(writer_count)]
        try:
            yield acknowledged
        finally:
            stop_requested.set()
    for future in futures:
        future.result()


def assert_each_once(events, acknowledged):
    """Assert that each acknowledged request is in `events` once. Any other request must be complete too."""
    sequences = [int(event["sequence"]) for event in events]
    assert sequences == sorted(set(sequences))
    counts_by_delivery = Counter(event["deliveryId"] for event in events)
    assert set(counts_by_delivery.values()) <= {1, 3}
    for body, _, delivery_id in acknowledged:
        assert counts_by_delivery[delivery_id] == (len(body) if isinstance(body, list) else 1)


def wait_until_projected(api):
    """Wait until the server is ready and every earlier delivery is projected. Adds one rejected delivery."""

    def send_marker():
        try:
            return (
                api.get("/readyz").is_success
                and (receipt := api.send_body({}, key=generate_id())).is_success
                and receipt
            )
        except httpx.TransportError:
            return None

    api.wait_for_delivery(wait_until(send_marker, 60))
