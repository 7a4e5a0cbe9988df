"""Event pagination, cursors and run snapshots."""

import base64
import json

import httpx
import pytest

from tests.support.api_client import BATCH_PATH, EVENTS_PATH, STREAM_PATH, get_error
from tests.support.factories import (
    FIXED_RUN_ID,
    generate_id,
    get_lab_path,
    get_snapshot_path,
    make_lab_event,
    make_run_event,
)
from thalweg_schemas.limits import MAX_PAGE_BYTES, MIB

RUN_ID, OTHER_RUN_ID = FIXED_RUN_ID, generate_id()
EVENT_TYPES = ["lineage", "identification", "measurement", "it's\\odd\t\n"]


@pytest.fixture(scope="module")
def populated_api(stack):
    """A workspace with 240 events, numbered in send order, whose batches alternate between two runs."""
    api = stack.create_workspace()
    for start in range(0, 240, 20):
        events = [make_lab_event(type=EVENT_TYPES[n % 4], extras={"n": n}) for n in range(start, start + 20)]
        api.deliver(events, get_lab_path(OTHER_RUN_ID if start % 40 else RUN_ID))
    return api


def encode_cursor(text):
    return base64.b64encode(text.encode()).decode()


def put_snapshot(api, run_id, snapshot):
    return api.deliver(snapshot, get_snapshot_path(run_id), method="PUT")


def test_lab_event_round_trips(api):
    sent_event = make_lab_event(
        actor="liquid_handler",
        version="1.0.0",
        workflowId=generate_id(),
        phaseId=generate_id(),
        stepId=generate_id(),
        extras={"volume_ul": 300.5, "channel": 0},
    )
    status = api.deliver(sent_event, get_lab_path(RUN_ID.upper()))
    page = api.read(get_lab_path(RUN_ID), _take=100)
    server_fields = {"sequence": status["sequences"][0], "runId": RUN_ID, "deliveryId": status["delivery_id"]}
    assert page == {
        "data": [
            sent_event | server_fields | {"id": page["data"][0]["id"], "createdAt": status["received_at"]}
        ],
        "pagination": {"nextCursor": None, "hasMore": False, "totalCount": 1},
    }


@pytest.mark.parametrize("page_size", [7, 30, 1000])
@pytest.mark.parametrize(
    ("path", "filters", "is_match"),
    [
        (EVENTS_PATH, {}, lambda n: True),
        (EVENTS_PATH, {"type": "lineage"}, lambda n: n % 4 == 0),
        (EVENTS_PATH, {"type": EVENT_TYPES[3]}, lambda n: n % 4 == 3),
        (EVENTS_PATH, {"runId": RUN_ID.upper()}, lambda n: n % 40 < 20),
        (EVENTS_PATH, {"runId": RUN_ID, "type": "lineage"}, lambda n: n % 40 < 20 and n % 4 == 0),
        (EVENTS_PATH, {"runId": generate_id()}, lambda n: False),
        (get_lab_path(OTHER_RUN_ID), {}, lambda n: n % 40 >= 20),
        (get_lab_path(RUN_ID), {"type": "identification"}, lambda n: n % 40 < 20 and n % 4 == 1),
        (get_lab_path(RUN_ID), {"type": "audit"}, lambda n: False),
    ],
    ids=range(9),
)
def test_pagination_returns_each_matching_event_once_in_order(
    populated_api, path, filters, is_match, page_size
):
    expected = [n for n in range(240) if is_match(n)]
    pages = list(populated_api.iter_pages(path, _take=page_size, **filters))
    assert [[event["extras"]["n"] for event in page["data"]] for page in pages] == (
        [expected[start : start + page_size] for start in range(0, len(expected), page_size)] or [[]]
    )
    assert {page["pagination"]["totalCount"] for page in pages} == {len(expected)}
    assert pages[-1]["pagination"]["nextCursor"] is None


def test_default_page_size_is_100(populated_api):
    assert len(populated_api.read(EVENTS_PATH)["data"]) == 100


def test_cursor_with_only_sequence_resumes_after_it(populated_api):
    events = populated_api.fetch_all_pages()
    for sequence in ("0", "1024", events[19]["sequence"], str(int(events[19]["sequence"]) + 5), "9" * 19):
        remaining_events = populated_api.fetch_all_pages(_cursor=encode_cursor(f'{{"id":"{sequence}"}}'))
        assert remaining_events == [event for event in events if int(event["sequence"]) > int(sequence)]


def test_total_count_includes_new_events(api):
    for batch_count in range(1, 4):
        api.deliver(
            [
                make_run_event(RUN_ID, eventType="RUNNING", eventTime=f"200{batch_count}-01-01T00:00:00Z"),
                make_run_event(),
            ],
            BATCH_PATH,
        )
        total_counts = [
            api.read(EVENTS_PATH, **filters)["pagination"]["totalCount"]
            for filters in ({}, {"runId": RUN_ID})
        ]
        assert total_counts == [2 * batch_count, batch_count]


@pytest.mark.parametrize("filters", [{}, {"runId": RUN_ID}])
def test_page_is_truncated_at_16_mib(api, filters):
    for n in range(5):
        api.deliver(
            [make_lab_event(), make_lab_event(extras={"n": n, "blob": "x" * 5 * MIB})], get_lab_path(RUN_ID)
        )
    pages = list(api.iter_pages(**filters))
    assert [len(page["data"]) for page in pages] == [7, 3]
    assert all(len(json.dumps(page)) < MAX_PAGE_BYTES for page in pages)


def test_latest_snapshot_wins_even_if_equal_to_earlier_one(api):
    labware = {"source_plate": {"name": "Source\tplate", "role": "wellplate", "barcode": "SOURCE-001"}}
    for snapshot in ({"labware_context": labware}, {"other": [1]}, {"labware_context": labware}):
        assert put_snapshot(api, RUN_ID, snapshot)["state"] == "projected"
        assert api.read(get_snapshot_path(RUN_ID)) == {
            "runId": RUN_ID,
            "snapshot": snapshot,
            "labwareContext": snapshot.get("labware_context", {}),
        }
    assert api.fetch_all_pages(get_lab_path(RUN_ID)) == api.fetch_all_pages() == []


def test_run_without_snapshot_returns_null_snapshot(populated_api):
    assert populated_api.read(get_snapshot_path(RUN_ID)) == {
        "runId": RUN_ID,
        "snapshot": None,
        "labwareContext": {},
    }


def test_unknown_run_or_run_of_another_workspace_returns_404(populated_api, api):
    put_snapshot(populated_api, OTHER_RUN_ID, {})
    for client, run_id in (populated_api, generate_id()), (api, RUN_ID), (api, OTHER_RUN_ID):
        for path in (get_lab_path(run_id), get_snapshot_path(run_id)):
            assert get_error(client.get(path)) == (404, "run_not_found")
    assert api.fetch_all_pages() == api.fetch_all_pages(runId=RUN_ID) == []


@pytest.mark.parametrize(
    ("path", "parameter", "value"),
    [
        *(
            (path, "_take", value)
            for path in (EVENTS_PATH, get_lab_path(RUN_ID))
            for value in ("0", "1001", "ten", "")
        ),
        (EVENTS_PATH, "runId", "nonsense"),
        (EVENTS_PATH, "type", ""),
        (STREAM_PATH, "runId", "nonsense"),
        (STREAM_PATH, "since", "-1"),
        (STREAM_PATH, "since", "1e3"),
    ],
)
def test_invalid_query_value_returns_400_naming_parameter(populated_api, path, parameter, value):
    response = populated_api.get(path, params={parameter: value})
    assert get_error(response) == (400, "validation_error")
    assert parameter in response.json()["detail"]["message"]


@pytest.mark.parametrize(
    "cursor",
    [
        "",
        "!",
        "é",
        encode_cursor("[]"),
        encode_cursor('{"id":"x"}'),
        encode_cursor('{"id":"1","position":-1}'),
    ],
)
def test_invalid_cursor_returns_400(populated_api, cursor):
    for path in (EVENTS_PATH, get_lab_path(RUN_ID)):
        assert get_error(populated_api.get(path, params={"_cursor": cursor})) == (400, "invalid_cursor")


def test_event_routes_check_token_scope_and_role(stack, populated_api):
    writer = stack.create_member(populated_api.workspace, "editor", scopes=("write",))
    non_member = stack.create_member(populated_api.workspace, None)
    unscoped_viewer = stack.create_member(populated_api.workspace, "viewer", workspace_scoped=False)
    for path in (EVENTS_PATH, get_lab_path(RUN_ID), get_snapshot_path(RUN_ID), STREAM_PATH):
        assert get_error(httpx.get(stack.url + path)) == (401, "unauthorized")
        assert get_error(stack.create_client("nonsense").get(path)) == (401, "unauthorized")
        assert get_error(writer.get(path)) == (403, "insufficient_scope")
        assert get_error(non_member.get(path)) == (403, "insufficient_workspace_role")
        response = populated_api.get(path, params={"workspace_id": "default"})
        assert get_error(response) == (403, "workspace_token_mismatch")
        assert get_error(unscoped_viewer.get(path)) == (400, "openlineage_workspace_required")
    assert len(unscoped_viewer.fetch_all_pages(workspace_id=populated_api.workspace)) == 240
