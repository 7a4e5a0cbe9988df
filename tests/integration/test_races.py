"""G2: deduplication and conflict detection are exact across ingest replicas."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api_client import get_error
from tests.support.factories import generate_id, get_lab_path, make_lab_event, make_run_event

CLIENT_COUNT = 50


@pytest.fixture(scope="module")
def replica(stack):
    process = stack.start_server("ingest")
    yield process
    process.stop()


@pytest.fixture
def send_concurrently(stack, api, replica):
    """A function that calls `send_request(client, index)` concurrently, half on each ingest replica."""
    clients = [
        stack.create_client(api.token, url=(stack.url, replica.url)[index % 2])
        for index in range(CLIENT_COUNT)
    ]
    for client in clients:
        client.read("/healthz")
    barrier = threading.Barrier(CLIENT_COUNT)

    def run_clients(send_request):
        def run_client(index):
            barrier.wait()
            return send_request(clients[index], index)

        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            return list(pool.map(run_client, range(CLIENT_COUNT)))

    return run_clients


def fetch_projected_events(api):
    """Return all events once every earlier delivery is projected, which a sentinel delivery guarantees."""
    api.deliver({}, key=generate_id())
    return api.fetch_all_pages()


@pytest.mark.parametrize("kind", ["openlineage", "lab"])
def test_concurrent_identical_requests_create_one_delivery_and_one_event(api, send_concurrently, kind):
    for round_number in range(1, 4):
        request = (
            (make_run_event(),) if kind == "openlineage" else (make_lab_event(), get_lab_path(generate_id()))
        )
        responses = send_concurrently(lambda client, _, request=request: client.send_body(*request))
        assert {response.status_code for response in responses} == {202}
        assert len({response.json()["delivery_id"] for response in responses}) == 1
        assert [response.json()["duplicate"] for response in responses].count(False) == 1
        assert len(fetch_projected_events(api)) == round_number


def test_concurrent_bodies_with_same_key_accept_exactly_one(api, send_concurrently):
    events = [make_run_event() for _ in range(CLIENT_COUNT)]
    responses = send_concurrently(lambda client, index: client.send_body(events[index], key="contested"))
    (accepted_index,) = [index for index, response in enumerate(responses) if response.status_code == 202]
    assert {get_error(response) for response in responses if response is not responses[accepted_index]} == {
        (409, "lineage_idempotency_conflict")
    }
    assert [event["runId"] for event in fetch_projected_events(api)] == [
        events[accepted_index]["run"]["runId"]
    ]


def test_concurrent_connectors_for_one_provider_accept_exactly_one(api, send_concurrently):
    responses = send_concurrently(
        lambda client, index: client.send_body(
            make_run_event(), provider_key="p", connector_id=f"c{index % 5}"
        )
    )
    assert len({index % 5 for index, response in enumerate(responses) if response.status_code == 202}) == 1
    errors = [get_error(response) for response in responses if response.status_code != 202]
    assert errors == [(409, "lineage_provider_scope_conflict")] * (CLIENT_COUNT * 4 // 5)
    assert len(fetch_projected_events(api)) == CLIENT_COUNT // 5


def test_delivery_is_immediately_visible_on_other_replica(stack, api, replica):
    replica_client = stack.create_client(api.token, url=replica.url)
    for _ in range(50):
        delivery_id = api.send_body(make_run_event()).json()["delivery_id"]
        assert replica_client.get(f"/api/v1/deliveries/{delivery_id}").status_code == 200


def test_new_replica_deduplicates_against_earlier_deliveries(stack, api):
    event = make_run_event()
    status = api.deliver(event, key="early", provider_key="p", connector_id="c")
    new_replica = stack.start_server("ingest")
    client = stack.create_client(api.token, url=new_replica.url)
    responses = [
        client.send_body(event, provider_key="p", connector_id="c"),
        client.send_body(make_run_event(), key="early", provider_key="p", connector_id="c"),
        client.send_body(make_run_event(), provider_key="p", connector_id="d"),
    ]
    new_replica.stop()
    assert (responses[0].json()["delivery_id"], responses[0].json()["duplicate"]) == (
        status["delivery_id"],
        True,
    )
    assert [get_error(response)[1] for response in responses[1:]] == [
        "lineage_idempotency_conflict",
        "lineage_provider_scope_conflict",
    ]
