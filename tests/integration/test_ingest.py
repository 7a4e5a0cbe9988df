"""Requests that the ingest routes accept, and their receipts."""

import codecs
import gzip
import json
import uuid

import pytest
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState

from tests.support.api_client import BATCH_PATH, EVENTS_PATH, JSON_HEADERS, SINGLE_EVENT_PATH, get_error
from tests.support.factories import (
    generate_id,
    get_lab_path,
    make_dataset,
    make_facet,
    make_lab_event,
    make_run_event,
    to_original_event,
)
from thalweg_schemas.limits import MAX_BODY_BYTES

NDJSON = {"Content-Type": "application/x-ndjson"}


def test_request_with_all_parameters_returns_receipt_and_creates_event(stack, api):
    unscoped_client = stack.create_member(api.workspace, "editor", workspace_scoped=False)
    sent_event = make_run_event("F47AC10B-58CC-4372-A567-0E02B2C3D479", eventTime="2026-08-05T20:42:12+02:00")
    options = {
        "workspace_id": api.workspace,
        "connector_id": "connector-1",
        "provider_key": "airflow",
        "key": "run-1",
    }

    receipt = unscoped_client.send_body(sent_event, **options)

    delivery_id = str(uuid.UUID(receipt.json()["delivery_id"]))
    assert receipt.status_code == 202
    assert receipt.json() == {
        "delivery_id": delivery_id,
        "state": "accepted",
        "duplicate": False,
        "item_count": 1,
        "invalid_item_count": 0,
    }
    assert unscoped_client.send_body(sent_event, **options).json() == receipt.json() | {"duplicate": True}
    status = api.wait_for_delivery(receipt)
    assert (status["state"], status["connector_id"], status["provider_key"]) == (
        "projected",
        "connector-1",
        "airflow",
    )
    (event,) = api.fetch_all_pages()
    assert event == {
        "id": str(uuid.UUID(event["id"])),
        "sequence": status["sequences"][0],
        "runId": "f47ac10b-58cc-4372-a567-0e02b2c3d479",
        "workflowId": str(uuid.UUID(event["workflowId"])),
        "type": "lineage",
        "operation": "complete",
        "actor": sent_event["producer"],
        "version": "2.0.2",
        "timestamp": "2026-08-05T18:42:12.000Z",
        "inputs": {"datasets": sent_event["inputs"]},
        "outputs": {"datasets": sent_event["outputs"]},
        "extras": {name: value for name, value in sent_event.items() if name not in ("inputs", "outputs")},
        "deliveryId": delivery_id,
        "createdAt": status["received_at"],
    }


@pytest.mark.parametrize("transport", ["http", "async_http"])
def test_official_client_events_appear_in_pages_and_stream(stack, api, transport):
    config = {"type": transport, "url": stack.url, "auth": {"type": "api_key", "apiKey": api.token}}
    client, run = OpenLineageClient(config={"transport": config}), Run(generate_id())
    with api.subscribe() as subscription:
        for state in (RunState.START, RunState.COMPLETE):
            client.emit(
                RunEvent(
                    eventType=state,
                    eventTime="2026-01-02T03:04:05+00:00",
                    run=run,
                    job=Job("nightly", "load"),
                    producer="https://example.com/pipeline",
                    inputs=[InputDataset("db", "raw")],
                    outputs=[OutputDataset("db", "clean")],
                )
            )
        assert client.close(20)
        streamed_events = subscription.read_events(2)
    assert [(event["runId"], event["operation"]) for event in streamed_events] == [
        (run.runId, "start"),
        (run.runId, "complete"),
    ]
    assert api.fetch_all_pages() == streamed_events


def test_same_body_without_key_duplicates_keyed_delivery(api):
    event = make_run_event()
    first_receipt = api.send_body(event, key="one").json()
    assert api.send_body(event).json() == first_receipt | {"duplicate": True}


def test_body_rejected_for_key_conflict_is_not_registered(api):
    conflicting_event = make_run_event()
    api.send_body(make_run_event(), key="taken")
    assert get_error(api.send_body(conflicting_event, key="taken")) == (409, "lineage_idempotency_conflict")
    assert api.send_body(conflicting_event).json()["duplicate"] is False


def test_idempotency_keys_are_scoped_to_workspace_and_provider(stack, api):
    receipts = [
        api.send_body(make_run_event(), key="k"),
        api.send_body(make_run_event(), key="k", provider_key="other"),
        stack.create_workspace().send_body(make_run_event(), key="k"),
    ]
    assert [receipt.json()["duplicate"] for receipt in receipts] == [False, False, False]


def test_token_supplies_default_connector_and_provider(stack, api):
    producer = stack.create_member(
        api.workspace, "editor", scopes=("write",), connector="dwh", provider="dbt"
    )
    status = producer.deliver(make_run_event())
    assert (status["connector_id"], status["provider_key"]) == ("dwh", "dbt")
    assert producer.deliver(make_run_event(), provider_key="spark")["provider_key"] == "spark"


def test_equal_event_is_deduplicated_across_routes(api):
    event, other_event = make_run_event(run_facets={"x": make_facet(n=1)}), make_run_event()
    (sequence,) = api.deliver(event)["sequences"]
    reformatted = (
        json.dumps(event, sort_keys=True, indent=2)
        .replace('"n": 1', '"n": 1.0')
        .replace("load", "lo\\u0061d")
    )

    single_status, batch_status = (
        api.deliver(reformatted.encode()),
        api.deliver([other_event, event, other_event], BATCH_PATH),
    )

    assert (single_status["state"], single_status["duplicate_item_count"], single_status["sequences"]) == (
        "projected",
        1,
        [sequence],
    )
    assert (batch_status["projected_item_count"], batch_status["duplicate_item_count"]) == (1, 2)
    assert batch_status["sequences"] == [batch_status["sequences"][0], sequence, batch_status["sequences"][0]]
    assert [to_original_event(event) for event in api.fetch_all_pages()] == [event, other_event]
    assert api.deliver(event, connector_id="another")["duplicate_item_count"] == 0


def test_lab_events_are_deduplicated_only_for_repeated_request(api):
    path = get_lab_path(generate_id())
    receipts = [api.send_body([make_lab_event()] * 2, path, key=key) for key in (None, None, "again")]
    assert [receipt.json()["duplicate"] for receipt in receipts] == [False, True, False]
    api.wait_for_delivery(receipts[-1])
    assert len(api.fetch_all_pages(path)) == 4


def test_batch_receipt_fails_only_non_object_items(api):
    valid_event = make_run_event()
    receipt = api.send_body([7, valid_event, {"not": "an event"}, None], BATCH_PATH)
    document = receipt.json()
    assert (receipt.status_code, document["status"]) == (200, "partial_success")
    assert document["summary"] == {
        "received": 4,
        "successful": 2,
        "failed": 2,
        "retriable": 0,
        "non_retriable": 2,
    }
    assert [(failure["index"], failure["retriable"]) for failure in document["failed_events"]] == [
        (0, False),
        (3, False),
    ]
    assert (document["item_count"], document["invalid_item_count"], document["duplicate"]) == (4, 2, False)
    status = api.wait_for_delivery(receipt)
    assert (status["state"], [error["index"] for error in status["errors"]]) == ("partial", [0, 2, 3])
    assert [to_original_event(event) for event in api.fetch_all_pages()] == [valid_event]


def test_ndjson_accepts_gzip_bom_and_crlf(api):
    events = [make_run_event(job={"namespace": "n", "name": "a\u2028b"}), make_run_event()]
    first_line, second_line = (json.dumps(event, ensure_ascii=False).encode() for event in events)
    body = codecs.BOM_UTF8 + b"\r\n".join([first_line, b"", b'{"a":1,"a":2}', b"{oops", second_line, b""])

    receipt = api.send_body(gzip.compress(body), BATCH_PATH, headers=NDJSON | {"Content-Encoding": "gzip"})

    assert [failure["index"] for failure in receipt.json()["failed_events"]] == [1, 2]
    assert [error["index"] for error in api.wait_for_delivery(receipt)["errors"]] == [1, 2]
    assert [to_original_event(event) for event in api.fetch_all_pages()] == events
    assert api.get(f"/api/v1/deliveries/{receipt.json()['delivery_id']}/raw").content == body


def test_single_route_accepts_charset_chunked_body_and_bom(api):
    event = make_run_event()
    chunks = iter([codecs.BOM_UTF8, json.dumps(event).encode()])
    headers = {"Content-Type": "Application/JSON; charset=UTF-8", "Content-Encoding": "identity"}
    api.wait_for_delivery(api.post(SINGLE_EVENT_PATH, content=chunks, headers=headers))
    assert [to_original_event(event) for event in api.fetch_all_pages()] == [event]


def test_accept_gzip_setting_enables_gzip_on_single_route(stack, api):
    body = json.dumps(make_run_event()).encode()
    replica = stack.start_server("ingest", THALWEG_ACCEPT_GZIP="true")
    with stack.create_client(api.token, url=replica.url) as client:
        gzip_receipt = client.post(
            SINGLE_EVENT_PATH,
            content=gzip.compress(body),
            headers=JSON_HEADERS | {"Content-Encoding": "gzip"},
        )
    replica.stop()
    assert api.send_body(body).json() == gzip_receipt.json() | {"duplicate": True}


def test_max_size_batch_keeps_order_and_precedes_next_delivery(api):
    path = get_lab_path(generate_id())
    api.send_body([make_lab_event(extras={"n": n}) for n in range(10_000)], path)
    api.deliver(make_lab_event(extras={"n": 10_000}), path)
    events = api.fetch_all_pages(_take=1000)
    assert [event["extras"]["n"] for event in events] == list(range(10_001))
    assert api.fetch_all_pages(_take=333) == events  # These pages cross the boundaries of prefetched ranges.
    sequences = [int(event["sequence"]) for event in events]
    assert sequences == sorted(set(sequences))


@pytest.mark.parametrize("padded_field", ["name", "producer"])
def test_event_of_exactly_8_mib_round_trips(api, padded_field):
    def make_padded_body(padding):
        changes = {
            "name": {"inputs": [make_dataset("x" + padding)]},
            "producer": {"producer": "urn:" + padding},
        }
        return json.dumps(make_run_event(**changes[padded_field])).encode()

    padding_size = MAX_BODY_BYTES - len(make_padded_body(""))
    body = make_padded_body("".join(uuid.uuid4().hex for _ in range(padding_size // 32 + 1))[:padding_size])
    assert len(body) == MAX_BODY_BYTES

    with api.subscribe() as subscription:
        status = api.deliver(body)
        (streamed_event,) = subscription.read_events(1)

    assert to_original_event(streamed_event) == json.loads(body)
    assert api.fetch_all_pages() == [streamed_event]
    assert api.get(f"/api/v1/deliveries/{status['delivery_id']}/raw").content == body
    assert get_error(api.send_body(body + b" ")) == (413, "openlineage_body_too_large")


def test_edge_case_values_round_trip(api):
    names = [
        "tab\there",
        "new\nline",
        "nul\x00",
        "back\\slash'\"",
        "表",
        "😀",
        "?{x:String}%s",
        "n" * 200_000,
    ]
    events = [
        make_run_event(inputs=[make_dataset(name, name)], job={"namespace": name, "name": name})
        for name in names
    ]
    events += [make_run_event(eventTime=f"{year:04}-06-01T00:00:00Z") for year in (1, 1969, 2300, 9999)]
    nested = json.loads('{"a":' * 195 + "1" + "}" * 195)
    events.append(make_run_event(run_facets={"deep": make_facet(nested=nested), "big": make_facet(n=10**40)}))
    status = api.deliver(events, BATCH_PATH, provider_key="it's\\\t?")
    assert (status["state"], status["warnings"], status["provider_key"]) == ("projected", [], "it's\\\t?")
    assert [to_original_event(event) for event in api.fetch_all_pages()] == events


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("connection", ["Upgrade, HTTP2-Settings", "close, Upgrade"])
def test_http2_upgrade_is_ignored_and_body_is_accepted(api, connection, chunked):
    upgrade_headers = JSON_HEADERS | {
        "Connection": connection,
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAEAAEAAAAIAAAAA",
    }
    sent_events = [make_run_event(), make_run_event() | {"padding": "x" * 1_000_000}]
    for event in sent_events:
        body = json.dumps(event).encode()
        api.wait_for_delivery(
            api.post(SINGLE_EVENT_PATH, content=iter([body]) if chunked else body, headers=upgrade_headers)
        )

    page = api.get(EVENTS_PATH, params={"_take": 2}, headers=upgrade_headers).json()
    assert [to_original_event(event) for event in page["data"]] == sent_events
