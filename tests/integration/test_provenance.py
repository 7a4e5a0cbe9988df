"""Lineage traversal over lab entities."""

import random

import pytest

from tests.support.api_client import GRAPH_PATH, get_edges
from tests.support.factories import (
    format_minute,
    generate_id,
    get_lab_path,
    get_snapshot_path,
    make_lab_event,
)

RUN_ID = generate_id()
CHANNEL = "channel:0"


def make_transfer(minute, source, target, operation="transfer"):
    return make_lab_event(
        operation=operation,
        timestamp=format_minute(minute),
        inputs={"entity_id": source},
        outputs={"entity_id": target},
    )


def deliver_shuffled(api, *events, run_id=RUN_ID):
    """Deliver `events` out of order, as an instrument might after being offline."""
    api.deliver(random.Random(1).sample(events, len(events)), get_lab_path(run_id))


def fetch_reachable_names(api, name, direction, namespace=RUN_ID, **params):
    graph = api.get_graph(name, "entity", namespace, direction=direction, **{"depth": 20} | params)
    return {node["name"] for node in graph["nodes"][1:]}


def test_later_aspiration_does_not_flow_into_earlier_dispense(api):
    deliver_shuffled(
        api,
        make_transfer(1, "a:A1", CHANNEL),
        make_transfer(2, CHANNEL, "b:A1"),
        make_transfer(3, "a:A2", CHANNEL),
        make_transfer(4, CHANNEL, "b:A2"),
    )
    assert fetch_reachable_names(api, "b:A1", "upstream") == {CHANNEL, "a:A1"}
    assert fetch_reachable_names(api, "a:A2", "downstream") == {CHANNEL, "b:A2"}
    assert fetch_reachable_names(api, "b:A2", "upstream") == {CHANNEL, "a:A1", "a:A2"}  # No tip change.
    assert fetch_reachable_names(api, "b:A2", "upstream", depth=1) == {CHANNEL}
    assert fetch_reachable_names(api, "a:A1", "downstream", at=format_minute(3)) == {CHANNEL, "b:A1"}
    assert len(api.read(GRAPH_PATH, runId=RUN_ID)["edges"]) == 4


@pytest.mark.parametrize(
    "tip_change",
    [
        make_transfer(3, "tips:A1", CHANNEL, "pick_up_tips"),
        make_transfer(3, CHANNEL, "waste", "dropTip"),
        make_lab_event(
            operation="discard_tips", timestamp=format_minute(3), inputs={}, outputs={}, extras={"channel": 0}
        ),
        make_lab_event(operation="tip_change", timestamp=format_minute(3), inputs={}, outputs={}),
    ],
    ids=lambda event: event["operation"],
)
def test_tip_change_clears_channel_contents(api, tip_change):
    deliver_shuffled(
        api,
        make_transfer(1, "a:A1", CHANNEL),
        make_transfer(2, CHANNEL, "b:A1"),
        tip_change,
        make_transfer(4, "a:A2", CHANNEL),
        make_transfer(5, CHANNEL, "b:A2"),
    )
    assert fetch_reachable_names(api, "a:A1", "downstream") == {CHANNEL, "b:A1"}
    assert fetch_reachable_names(api, "b:A2", "upstream") == {CHANNEL, "a:A2"}


def test_events_with_equal_timestamps_are_ordered_by_sequence(api):
    api.deliver(
        [make_transfer(1, "b", "too early"), make_transfer(1, "a", "b"), make_transfer(1, "b", "c")],
        get_lab_path(RUN_ID),
    )
    assert fetch_reachable_names(api, "a", "downstream") == {"b", "c"}


def test_longer_path_with_earlier_arrival_is_traversed(api):
    deliver_shuffled(
        api,
        make_transfer(1, "a", "b"),
        make_transfer(2, "b", "c"),
        make_transfer(3, "c", "d"),
        make_transfer(4, "a", "c"),
        make_transfer(5, "d", "a"),
    )
    assert fetch_reachable_names(api, "a", "downstream") == {"b", "c", "d"}


def test_late_barcode_joins_runs_and_edges_identify_event_and_run(api):
    later_run_id = generate_id()
    deliver_shuffled(api, make_transfer(1, "tube:1", "plate:A1"))
    deliver_shuffled(
        api,
        make_transfer(0, "source:A1", "before:A1"),
        make_transfer(2, "source:A1", "plate:B2"),
        run_id=later_run_id,
    )
    assert fetch_reachable_names(api, "tube:1", "downstream") == {"plate:A1"}

    for run_id, labware in (RUN_ID, "plate"), (later_run_id, "source"):
        api.deliver(
            {"labware_context": {labware: {"barcode": "P-1"}}}, get_snapshot_path(run_id), method="PUT"
        )

    graph = api.get_graph("tube:1", "entity", RUN_ID)
    assert get_edges(graph) == {("tube:1", "P-1:A1"), ("P-1:A1", "plate:B2")}
    events = api.fetch_all_pages()
    assert [(edge["eventId"], edge["runId"]) for edge in graph["edges"]] == [
        (event["id"], event["runId"]) for event in events if event["timestamp"] != format_minute(0)
    ]
    assert (
        fetch_reachable_names(api, "P-1:A1", "upstream", "barcode")
        == fetch_reachable_names(api, "source:A1", "upstream", later_run_id)
        == {"tube:1"}
    )

    api.deliver(
        {"labware_context": {"source": {"barcode": "P-2"}}}, get_snapshot_path(later_run_id), method="PUT"
    )
    assert fetch_reachable_names(api, "tube:1", "downstream") == {"P-1:A1"}
