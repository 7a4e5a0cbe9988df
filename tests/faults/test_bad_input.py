"""Malformed, oversized and slow requests get a specific response, within a memory limit."""

import base64
import gzip
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest

from tests.benchmarks.load_generator import Connection, build_request, send_closed_loop
from tests.benchmarks.workloads import WarehouseWorkload
from tests.support.api_client import (
    BATCH_PATH,
    DELIVERIES_PATH,
    EVENTS_PATH,
    SINGLE_EVENT_PATH,
    STREAM_PATH,
    get_edges,
    get_error,
)
from tests.support.factories import (
    generate_id,
    get_lab_path,
    make_column_lineage,
    make_dataset,
    make_facet,
    make_run_event,
)
from tests.support.processes import suspend_process
from tests.support.waiting import wait_until
from thalweg_schemas.limits import MAX_BODY_BYTES, MIB

pytestmark = pytest.mark.timeout(120)

MAX_RSS_BYTES = 1_024 * MIB  # Applies to the API and to the projector separately.


@pytest.fixture(autouse=True)
def resource_check(stack, api):
    """Assert that the API and the projector stay under `MAX_RSS_BYTES`, never restart, and still work."""
    processes = [stack.get_child("api"), stack.get_child("projector")]
    peak_rss, stop_requested = [0, 0], threading.Event()

    def sample_rss():
        with suppress(psutil.NoSuchProcess):
            while not stop_requested.wait(0.02):
                peak_rss[:] = [
                    max(peak, process.memory_info().rss)
                    for peak, process in zip(peak_rss, processes, strict=True)
                ]

    (sampler := threading.Thread(target=sample_rss)).start()
    try:
        yield
        assert api.deliver(make_run_event())["state"] == "projected"
    finally:
        stop_requested.set()
        sampler.join()
    assert max(peak_rss) < MAX_RSS_BYTES
    assert processes == [stack.get_child("api"), stack.get_child("projector")]
    assert "Traceback" not in stack.up.output


def make_body_with_value(raw_value):
    """Return an encoded event with the bytes `raw_value` as the value of a facet field."""
    return (
        json.dumps(make_run_event(run_facets={"x": make_facet(value="HERE")}))
        .encode()
        .replace(b'"HERE"', raw_value)
    )


@contextmanager
def open_connection(port, request):
    """Send the bytes `request` on a socket with a small receive buffer, and yield the socket."""
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)
        connection.settimeout(30)
        connection.connect(("127.0.0.1", port))
        connection.sendall(request)
        yield connection


def read_error(connection):
    received = b""
    while not received.endswith(b"}}"):
        received += connection.recv(65_536) or pytest.fail(
            f"The server closed the connection after {received!r}"
        )
    return get_error(httpx.Response(int(received[9:12]), content=received.partition(b"\r\n\r\n")[2]))


@pytest.mark.parametrize(
    "value",
    [b"[" * 4_000_000, b'"\xc3("', b'"\xed\xa0\x80"', b'"\\udc00"', b'"\x00"', b"9" * 5_000_000],
    ids=["nesting", "bad utf-8", "encoded surrogate", "escaped surrogate", "raw nul", "5 MB integer"],
)
def test_invalid_json_returns_400(api, value):
    assert get_error(api.send_body(make_body_with_value(value))) == (400, "openlineage_invalid_json")


@pytest.mark.parametrize(
    "value",
    [b'"\\u0000"', b"9" * 4_000, b"1e999999", b"0." + b"7" * 5_000_000, b"[" + b"{}," * 2_500_000 + b"{}]"],
    ids=["nul", "long integer", "huge exponent", "5 MB fraction", "millions of objects"],
)
def test_extreme_json_values_are_preserved(api, value):
    assert api.deliver(make_body_with_value(value))["state"] == "projected"
    assert value.replace(b"1e", b"1E+") in api.get(EVENTS_PATH).content


def test_extreme_timestamps_are_preserved_in_every_view(stack, api):
    timestamps = ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.999999999-23:59"]
    timestamps += [f"{1900 + month // 12}-{1 + month % 12:02}-01T00:00:00Z" for month in range(300)]
    events = [make_run_event(eventTime=timestamp) for timestamp in timestamps]
    assert api.deliver(events, BATCH_PATH)["state"] == "projected"
    assert (
        api.count()
        == api.count("/v1/runs")
        == len(stack.query_view(api, "runs"))
        == len(stack.query_view(api, "events"))
    )
    assert api.get_graph("raw")["edges"][0]["firstSeenAt"] == "0001-01-01T00:00:00.000Z"


def test_gzip_bomb_returns_413(api):
    bomb = gzip.compress(bytes(10 * MIB)) * 500
    response = api.send_body(bomb, BATCH_PATH, headers={"Content-Encoding": "gzip"})
    assert get_error(response) == (413, "openlineage_body_too_large")


def test_event_with_100_000_inputs_or_columns_is_projected(api):
    inputs = [make_dataset(f"t{index}") for index in range(100_000)]
    fields = {
        f"c{index}": {"inputFields": [make_dataset("a", "d") | {"field": f"{index}"}]}
        for index in range(100_000)
    }
    wide_dataset = make_dataset("wide", schema=make_facet(fields=[{"name": name} for name in fields]))
    for event in (
        make_run_event(inputs=inputs),
        make_run_event(outputs=[wide_dataset]),
        make_run_event(outputs=[make_dataset("wide", columnLineage=make_facet(fields=fields))]),
    ):
        assert api.deliver(json.dumps(event, separators=(",", ":")).encode())["state"] == "projected"
    assert api.get_graph("clean")["truncated"]
    assert len(api.get_detail("datasets", "wide")["schema"]) == 100_000
    assert len(api.get_graph("wide", "column", column="c7")["edges"]) == 1


def test_event_with_8_mib_of_quadratic_lineage_is_projected(api):
    schema = make_facet(fields=[{"name": f"c{index}"} for index in range(316)])
    lineage = make_column_lineage([f"source.f{index}" for index in range(316)])
    outputs = [make_dataset(f"t{index}", schema=schema, columnLineage=lineage) for index in range(330)]
    inputs = [
        make_dataset(f"view{index}", columnLineage=make_column_lineage(a=["source.a"]))
        for index in range(20_000)
    ]
    for event in make_run_event(outputs=outputs), make_run_event(inputs=inputs):
        assert api.deliver(event)["state"] == "projected"
    assert get_edges(api.get_graph("t7", "column", column="c5", limit=2)) == {("source.f0", "t7.c5")}
    assert get_edges(api.get_graph("view7", direction="upstream", at="2027-01-01")) == {("source", "view7")}


def test_stalled_uploads_time_out_without_blocking_other_requests(stack, api):
    other_api = stack.create_workspace()
    request = build_request("POST", SINGLE_EVENT_PATH, api.token, b" " * MAX_BODY_BYTES)[:2_000]
    with ExitStack() as exit_stack:
        stalled_connections = [
            exit_stack.enter_context(open_connection(stack.port, request)) for _ in range(40)
        ]
        partial_header_connection = exit_stack.enter_context(open_connection(stack.port, request[:30]))
        assert api.send_body(make_run_event()).status_code == 202
        assert other_api.send_body(make_run_event(padding="x" * 4 * MIB)).status_code == 202
        assert {read_error(connection) for connection in stalled_connections} == {
            (408, "request_timeout"),
            (503, "service_unavailable"),
        }
        assert read_error(partial_header_connection) == (408, "request_timeout")


def test_incomplete_upload_at_shutdown_returns_503(stack, api):
    server, paths = stack.start_server("ingest"), (SINGLE_EVENT_PATH, get_lab_path(generate_id()))
    with ExitStack() as exit_stack:
        requests = (build_request("POST", path, api.token, b" " * 100)[:-1] for path in paths)
        stalled_connections = [
            exit_stack.enter_context(open_connection(server.port, request)) for request in requests
        ]
        # The server reads connections in order, so a later response shows that both uploads have started.
        assert server.is_ready()
        assert server.stop(signal.SIGTERM) == 0
        errors = [read_error(connection) for connection in stalled_connections]
        assert errors == [(503, "service_unavailable")] * 2
    assert "Traceback" not in server.output


def test_too_small_content_length_creates_no_delivery(stack, api):
    body = json.dumps(make_run_event()).encode()
    request = build_request("POST", SINGLE_EVENT_PATH, api.token, body[:-5]) + body[-5:]
    with open_connection(stack.port, request) as connection:
        assert read_error(connection)[0] == 400
    assert api.count(DELIVERIES_PATH) == 0


def test_200_concurrent_8_mib_bodies_return_202_or_503(stack, api):
    padding = b" " * (MAX_BODY_BYTES - 1_000)

    def send_large_body(_):
        event = json.dumps(make_run_event()).encode()
        head = build_request("POST", SINGLE_EVENT_PATH, api.token).replace(
            b"Length: 0", b"Length: %d" % (len(event) + len(padding))
        )
        connection = Connection(stack.port)
        with connection.socket:
            connection.socket.sendall(head + event)
            return connection.time_request(padding)[1]

    with ThreadPoolExecutor(200) as pool:
        statuses = list(pool.map(send_large_body, range(200)))
    assert set(statuses) <= {202, 503} and statuses.count(202) >= 8
    wait_until(lambda: api.count() >= statuses.count(202), 60)


def test_forged_cursor_returns_page_or_400(stack, api):
    huge_integer = 2**70
    cursors = [
        {"id": "1", "position": huge_integer},
        {"id": str(huge_integer)},
        {"id": "1", "position": 2**61},
        {"before": 2**61},
    ]
    cursors += [
        {"age": huge_integer, "run": "x"},
        {"key": ["\x00", "'", ""], "skip": 2**32},
        {"hits": 2**32},
        {"run": "'"},
        [],
    ]
    api.deliver(make_run_event())
    for path in (
        EVENTS_PATH,
        DELIVERIES_PATH,
        "/v1/runs",
        "/v1/jobs",
        "/v1/namespaces",
        "/v1/search",
        "/v1/lineage/snapshots",
    ):
        for text in [*map(json.dumps, cursors), "[" * 20_000]:
            query = {"q": "a"} if path == "/v1/search" else {}
            response = api.get(
                path, params=query | {"_cursor": base64.urlsafe_b64encode(text.encode()).decode()}
            )
            assert response.is_success or get_error(response) == (400, "invalid_cursor")


def test_blocked_subscribers_use_bounded_memory_and_do_not_delay_shutdown(stack, api):
    server = stack.start_server("read")
    for _ in range(8):
        api.deliver([make_run_event(padding="x" * 16_000) for _ in range(400)], BATCH_PATH)
    with ExitStack() as exit_stack:
        for _ in range(100):
            exit_stack.enter_context(
                open_connection(server.port, build_request("GET", f"{STREAM_PATH}?since=0", api.token))
            ).recv(1)
        with stack.create_client(api.token, url=server.url).subscribe(since="0") as subscription:
            assert len(subscription.read_events(3_200)) == 3_200
        assert psutil.Process(server.popen.pid).memory_info().rss < MAX_RSS_BYTES
        assert server.stop(signal.SIGTERM) == 0
    assert "timeout graceful shutdown exceeded" not in server.output


def test_overload_loses_no_acknowledged_event(stack, api):
    """The projector is suspended, so any request rate exceeds three times its throughput."""
    workload = WarehouseWorkload(jobs=20)

    def make_batch_request():
        return build_request(
            "POST", BATCH_PATH, api.token, b"[%s]" % b",".join(workload() for _ in range(100))
        )

    with suspend_process(stack.get_child("projector")):
        statuses = send_closed_loop(stack.port, 600, make_batch_request, 1)
    assert statuses.keys() <= {200, 503} and statuses[200]
    wait_until(lambda: api.count(DELIVERIES_PATH, state="accepted") == 0, 90)
    assert 100 * statuses[200] <= api.count() <= 100 * statuses.total()
