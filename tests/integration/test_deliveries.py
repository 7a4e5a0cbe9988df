"""The delivery routes: status, list, raw body and resubmission."""

import hashlib
import json

import pytest

from tests.support.api_client import BATCH_PATH, DELIVERIES_PATH, get_error
from tests.support.factories import (
    FIXED_RUN_ID,
    generate_id,
    get_lab_path,
    make_facet,
    make_lab_event,
    make_run_event,
    to_original_event,
)
from tests.support.waiting import wait_until
from thalweg_schemas.records.control import WorkspaceMode


def resubmit_delivery(api, status):
    return api.post(f"{DELIVERIES_PATH}/{status['delivery_id']}/resubmit")


def enable_lenient_mode(stack, api):
    stack.with_control_plane(lambda control: control.write(WorkspaceMode(api.workspace, True)))
    # Control records are applied in order: once the new member is authorized, the mode is in effect.
    with stack.create_member(api.workspace, "viewer") as new_member:
        wait_until(lambda: new_member.get(DELIVERIES_PATH).is_success)


def test_rejected_delivery_reports_error_location_and_does_not_block_others(api):
    invalid_body = json.dumps(make_run_event(inputs=[{"namespace": "db", "name": ""}])).encode()
    rejected, projected = api.deliver(invalid_body), api.deliver(make_run_event())
    assert (rejected["state"], rejected["sequences"], rejected["invalid_item_count"]) == ("rejected", [], 1)
    (error,) = rejected["errors"]
    assert error.keys() == {"index", "pointer", "message", "code"}
    assert (error["index"], error["pointer"], error["code"]) == (0, "/inputs/0/name", "invalid_value")
    assert "`name`" in error["message"] and "empty" in error["message"]
    assert rejected["sha256"] == hashlib.sha256(invalid_body).hexdigest()
    assert api.get(f"{DELIVERIES_PATH}/{rejected['delivery_id']}/raw").content == invalid_body
    assert [event["sequence"] for event in api.fetch_all_pages()] == projected["sequences"]


def test_delivery_list_is_newest_first_and_filterable(api):
    bodies = [[make_run_event()], [{}], [make_run_event(), {}], [make_run_event()], [{"x": 1}]]
    delivery_ids = [
        api.deliver(body, BATCH_PATH, provider_key=f"p{index % 2}")["delivery_id"]
        for index, body in enumerate(bodies)
    ]

    def list_indexes(**filters):
        pages = list(api.iter_pages(DELIVERIES_PATH, _take=2, **filters))
        indexes = [delivery_ids.index(delivery["delivery_id"]) for page in pages for delivery in page["data"]]
        assert {page["pagination"]["totalCount"] for page in pages} == {len(indexes)}
        return indexes

    assert list_indexes() == [4, 3, 2, 1, 0]
    assert list_indexes(state="rejected") == [4, 1]
    assert list_indexes(state="partial") == [2]
    assert list_indexes(state="accepted") == []
    assert list_indexes(provider_key="p0") == [4, 2, 0]
    assert list_indexes(provider_key="p0", state="projected") == [0]


def test_delivery_access_depends_on_scope_role_and_workspace(stack, api):
    path = f"{DELIVERIES_PATH}/{api.deliver(make_run_event())['delivery_id']}"
    writer = stack.create_member(api.workspace, "administrator", scopes=("write",))
    editor = stack.create_member(api.workspace, "editor")
    other_client = stack.create_workspace()
    assert writer.get(path).status_code == editor.get(path).status_code == 200
    assert get_error(writer.get(f"{path}/raw")) == (403, "insufficient_scope")
    assert get_error(editor.get(f"{path}/raw")) == (403, "insufficient_workspace_role")
    for response in (
        other_client.get(path),
        other_client.get(f"{path}/raw"),
        other_client.post(f"{path}/resubmit"),
    ):
        assert get_error(response) == (404, "delivery_not_found")
    assert other_client.fetch_all_pages(DELIVERIES_PATH) == []


@pytest.mark.parametrize(
    ("path", "parameter"),
    [
        ("/nonsense", "`id`"),
        (f"/{FIXED_RUN_ID}?wait=-1", "wait"),
        (f"/{FIXED_RUN_ID}?wait=nan", "wait"),
        ("?state=lost", "state"),
        ("?_take=0", "_take"),
    ],
)
def test_invalid_parameter_returns_422(api, path, parameter):
    response = api.get(DELIVERIES_PATH + path)
    assert get_error(response) == (422, "validation_error")
    assert parameter in response.json()["detail"]["message"]


def test_credential_is_masked_everywhere_except_raw_body(api):
    event = make_run_event(
        run_facets={"config": make_facet(password="hunter2", url="mysql://app:hunter2@db/x")}
    )
    with api.subscribe() as subscription:
        status = api.deliver(event)
        outputs = [status, subscription.read_events(1), api.fetch_all_pages()]
    assert "hunter2" not in json.dumps(outputs)
    assert [warning["pointer"] for warning in status["warnings"]] == [
        "/run/facets/config/password",
        "/run/facets/config/url",
    ]
    assert api.read(f"{DELIVERIES_PATH}/{status['delivery_id']}/raw") == event


def test_resubmission_recovers_rejected_items_in_lenient_mode(stack, api):
    valid_event = make_run_event()
    legacy_event = make_run_event(without=["schemaURL"])
    invalid_event = make_run_event(without=["job"])
    original = api.deliver([valid_event, legacy_event, invalid_event], BATCH_PATH, provider_key="p")
    enable_lenient_mode(stack, api)

    resubmission = api.wait_for_delivery(resubmit_delivery(api, original))

    assert (resubmission["state"], resubmission["item_count"], resubmission["provider_key"]) == (
        "partial",
        2,
        "p",
    )
    assert resubmission["resubmission_of"] == original["delivery_id"]
    assert [(error["index"], error["pointer"]) for error in resubmission["errors"]] == [(1, "/job")]
    assert [to_original_event(event) for event in api.fetch_all_pages()] == [valid_event, legacy_event]
    assert api.read(f"{DELIVERIES_PATH}/{original['delivery_id']}") == original


def test_repeated_resubmission_does_not_duplicate_lab_event(stack, api):
    original = api.deliver(make_lab_event(timestamp="2026-01-01T10:00:00"), get_lab_path(generate_id()))
    strict_resubmission = api.wait_for_delivery(resubmit_delivery(api, original))
    assert strict_resubmission["state"] == "rejected"
    enable_lenient_mode(stack, api)

    receipts = [resubmit_delivery(api, status) for status in (original, original, strict_resubmission)]

    assert [receipt.json()["duplicate"] for receipt in receipts] == [False, True, True]
    recovered = api.wait_for_delivery(receipts[0])
    assert len(api.fetch_all_pages()) == 1
    assert get_error(resubmit_delivery(api, recovered)) == (409, "delivery_not_rejected")
