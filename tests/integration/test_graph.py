"""Lineage graph traversal over datasets, jobs and columns."""

import json

import pytest

from tests.support.api_client import BATCH_PATH, GRAPH_PATH, get_edges, get_error
from tests.support.factories import (
    format_minute,
    generate_id,
    make_column_lineage,
    make_dataset,
    make_dataset_event,
    make_facet,
    make_job_run_event,
    make_symlinks_facet,
    read_corpus_lines,
)
from tests.support.reference_model import ReferenceModel, get_node_key


def deliver_events(api, *events, **params):
    assert api.deliver(list(events), BATCH_PATH, **params)["state"] == "projected"


def test_traversal_does_not_join_runs_with_different_datasets(api):
    deliver_events(
        api, *(make_job_run_event("copy", [f"in{n}"], [f"out{n}"], minute=10 * n) for n in range(3))
    )
    assert get_edges(api.get_graph("in1")) == {("in1", "copy"), ("copy", "out1")}
    assert len(api.get_graph("copy", "job", "jobs")["edges"]) == 6
    assert get_edges(api.get_graph("copy", "job", "jobs", at=format_minute(15))) == {
        ("in1", "copy"),
        ("copy", "out1"),
    }
    assert get_edges(api.get_graph("in0", at=format_minute(15))) == set()
    assert len(api.get_graph("copy", "job", "jobs", **{"from": format_minute(5)})["edges"]) == 4


def test_inputs_and_outputs_from_separate_events_of_one_run_are_connected(api):
    run_id = generate_id()
    deliver_events(
        api,
        make_job_run_event("job", [], ["b"], run=run_id, minute=2),
        make_job_run_event("job", [], ["other"]),
    )
    deliver_events(api, make_job_run_event("job", ["a"], run=run_id, event_type="START", minute=1))
    assert get_edges(api.get_graph("a")) == get_edges(api.get_graph("b")) == {("a", "job"), ("job", "b")}


def test_cyclic_traversal_terminates_and_lists_each_node_once(api):
    deliver_events(
        api,
        make_job_run_event("there", ["a"], ["b"]),
        make_job_run_event("back", ["b"], ["a"]),
        make_job_run_event("merge", ["a"], ["a"]),
    )
    graph = api.get_graph("a", depth=1000)
    assert (len(graph["nodes"]), len(graph["edges"]), graph["truncated"]) == (5, 6, False)


def test_depth_counts_jobs_and_both_directions_exclude_siblings(api):
    deliver_events(
        api,
        *(make_job_run_event(f"j{n}", [f"d{n}"], [f"d{n + 1}"]) for n in range(8)),
        make_job_run_event("sibling", ["d3"], ["aside"]),
    )
    assert [node["name"] for node in api.get_graph("d4", depth=0)["nodes"]] == ["d4"]
    assert get_edges(api.get_graph("d4", depth=1)) == {("d3", "j3"), ("j3", "d4"), ("d4", "j4"), ("j4", "d5")}
    assert {node["name"] for node in api.get_graph("d4")["nodes"] if node["kind"] == "dataset"} == {
        f"d{n}" for n in range(1, 8)
    }


def test_graph_over_node_limit_is_marked_truncated(api):
    deliver_events(api, make_job_run_event("fan", ["a"], [f"out{n}" for n in range(3_000)]))
    truncated_graph, full_graph = api.get_graph("a"), api.get_graph("a", limit=3_002)
    assert (len(truncated_graph["nodes"]), truncated_graph["truncated"], len(get_edges(truncated_graph))) == (
        2_000,
        True,
        1_999,
    )
    assert (len(full_graph["nodes"]), full_graph["truncated"]) == (3_002, False)


def test_late_symlink_applies_to_all_history(api):
    path_dataset = make_dataset("/warehouse/orders", "s3://lake")
    deliver_events(
        api,
        make_job_run_event("spark", ["raw"], [path_dataset]),
        make_job_run_event("dbt", ["orders"], ["report"]),
    )
    assert get_edges(api.get_graph("raw")) == {("raw", "spark"), ("spark", "/warehouse/orders")}

    deliver_events(
        api,
        make_dataset_event(
            path_dataset | {"facets": {"symlinks": make_symlinks_facet("orders")}}, minute=500
        ),
    )

    merged_edges = {("raw", "spark"), ("spark", "orders"), ("orders", "dbt"), ("dbt", "report")}
    assert (
        get_edges(api.get_graph("raw"))
        == get_edges(api.get_graph("raw", at=format_minute(1)))
        == merged_edges
    )
    assert get_edges(api.get_graph(path_dataset["name"], namespace=path_dataset["namespace"])) == merged_edges
    assert api.get_detail("datasets", "orders")["aliases"] == [path_dataset]


def test_connector_rules_are_retroactive_and_reversible(stack, api):
    deliver_events(
        api, make_job_run_event("load", [], [make_dataset("ORDERS", "Snowflake://Old")]), connector_id="dwh"
    )
    deliver_events(
        api, make_job_run_event("report", [make_dataset("orders", "snowflake://new")]), connector_id="dbt"
    )
    command = ["connector", "set", "dwh", "--workspace", api.workspace]

    stack.run_cli(*command, "--fold-case", "--map-namespace", "Snowflake://Old=snowflake://new")
    for namespace, name in ("snowflake://new", "orders"), ("Snowflake://Old", "ORDERS"):
        assert get_edges(api.get_graph(name, namespace=namespace)) == {
            ("load", "orders"),
            ("orders", "report"),
        }
    assert (
        "snowflake://old=snowflake://new"
        in stack.run_cli("connector", "list", "--workspace", api.workspace).stdout
    )

    stack.run_cli(*command)
    assert get_edges(api.get_graph("orders", namespace="snowflake://new")) == {("orders", "report")}


def test_private_namespace_separates_same_path_per_connector(stack, api):
    local_file = make_dataset("/tmp/x", "file")
    for connector in "ab":
        deliver_events(api, make_job_run_event(f"on-{connector}", [local_file]), connector_id=connector)
    assert len(api.get_graph("/tmp/x", namespace="file")["edges"]) == 2

    for connector in "ab":
        stack.set_connector(api, connector, private_namespaces=("file",))

    assert get_edges(api.get_graph("/tmp/x", namespace="file", connector_id="b")) == {("/tmp/x", "on-b")}
    response = api.get(GRAPH_PATH, params={"kind": "dataset", **local_file})
    assert get_error(response) == (400, "validation_error")
    assert "connector_id" in response.json()["detail"]["message"]
    assert [dataset["connectorId"] for dataset in api.fetch_all_pages("/v1/datasets")] == ["a", "b"]
    assert stack.query_view(api, "datasets", "connector_id") == [("a",), ("b",)]


def test_column_impact_includes_indirect_use_and_lists_jobs_without_column_lineage(api):
    lineage = make_column_lineage(["orders.status"], total=["orders.amount"], day=["orders.time"])
    lineage["fields"]["total"]["inputFields"].append(
        make_dataset("rates")
        | {"field": "rate", "transformations": [{"type": "INDIRECT", "subtype": "JOIN"}]}
    )
    orders = make_dataset("orders", schema=make_facet(fields=[{"name": "unused"}]))
    deliver_events(
        api,
        make_job_run_event("sum", [], [make_dataset("daily", columnLineage=lineage)]),
        make_job_run_event(
            "top", ["daily"], [make_dataset("best", columnLineage=make_column_lineage(value=["daily.total"]))]
        ),
        make_job_run_event("export", ["daily", orders], ["file"]),
    )

    downstream_graph = api.get_graph("orders", "column", column="status", direction="downstream")
    assert get_edges(downstream_graph) == {
        ("orders.status", "daily.total"),
        ("orders.status", "daily.day"),
        ("daily.total", "best.value"),
    }
    assert [job["name"] for job in downstream_graph["unknown"]] == ["export"]
    upstream_graph = api.get_graph("daily", "column", column="total", direction="upstream")
    columns_by_id = {node["id"]: node["column"] for node in upstream_graph["nodes"]}
    assert {columns_by_id[edge["source"]]: edge["indirect"] for edge in upstream_graph["edges"]} == {
        "amount": False,
        "status": True,
        "rate": True,
    }
    assert ("rates", "sum") in get_edges(api.get_graph("daily"))
    assert api.get_graph("orders", "column", column="unused")["edges"] == []
    response = api.get(GRAPH_PATH, params={"kind": "column", **make_dataset("orders"), "column": "x"})
    assert get_error(response) == (404, "node_not_found")


def test_lineage_facet_adds_edges_for_jobs_and_datasets(api):
    def make_dataset_reference(name, **fields):
        return make_dataset(name) | {"type": "DATASET", **fields}

    entries = [
        make_dataset_reference("b")
        | {
            "inputs": [make_dataset_reference("a")],
            "fields": {"y": {"inputs": [make_dataset_reference("a", field="x")]}},
        },
        {"type": "JOB", "inputs": [make_dataset("trigger", "jobs") | {"type": "JOB"}]},
    ]
    deliver_events(api, make_job_run_event("job", job_facets={"lineage": make_facet(entries=entries)}))
    deliver_events(
        api,
        make_dataset_event(make_dataset("view", lineage=make_facet(inputs=[make_dataset_reference("b")]))),
    )
    expected_edges = {("a", "job"), ("trigger", "job"), ("job", "b"), ("b", "view")}
    assert get_edges(api.get_graph("view")) == expected_edges
    assert get_edges(api.get_graph("trigger", "job", "jobs")) == expected_edges - {("a", "job")}
    assert get_edges(api.get_graph("a", "column", column="x")) == {("a.x", "b.y")}


@pytest.mark.parametrize(
    ("params", "parameter"),
    [
        ({"kind": None}, "kind"),
        ({"kind": "table"}, "kind"),
        ({"namespace": None}, "namespace"),
        ({"name": ""}, "name"),
        ({"kind": "column"}, "column"),
        ({"column": "x"}, "column"),
        ({"direction": "sideways"}, "direction"),
        ({"depth": "-1"}, "depth"),
        ({"limit": "0"}, "limit"),
        ({"at": "yesterday"}, "at"),
        ({"to": "2026-01-01T00:00:00"}, "to"),
        ({"at": format_minute(1), "from": format_minute(0)}, "at"),
        ({"from": format_minute(1), "to": format_minute(0)}, "from"),
        ({"runId": generate_id()}, "runId"),
    ],
)
def test_invalid_query_returns_400_naming_parameter(stack, params, parameter):
    query = {"kind": "dataset", **make_dataset("a")} | params
    response = stack.create_client(stack.first_token).get(
        GRAPH_PATH, params={name: value for name, value in query.items() if value is not None}
    )
    assert get_error(response) == (400, "validation_error")
    assert response.json()["detail"]["message"].startswith(f"`{parameter}`")


def test_unknown_node_or_node_of_another_workspace_returns_404(stack, api):
    run_id = generate_id()
    deliver_events(stack.create_workspace(), make_job_run_event("job", ["a"], run=run_id))
    for kind, namespace, name in (
        ("dataset", "db", "a"),
        ("job", "jobs", "job"),
        ("entity", run_id, "a"),
        ("entity", "x", "a"),
    ):
        response = api.get(GRAPH_PATH, params={"kind": kind, **make_dataset(name, namespace)})
        assert get_error(response) == (404, "node_not_found")
    assert (
        get_error(api.get(GRAPH_PATH, params={"runId": run_id}))
        == get_error(api.get(f"/v1/runs/{run_id}"))
        == (404, "run_not_found")
    )
    assert [
        api.fetch_all_pages(f"/v1/{resource}") for resource in ("runs", "jobs", "datasets", "namespaces")
    ] == [[]] * 4


@pytest.mark.parametrize("producer", ["spark", "airflow", "dbt", "flink"])
def test_corpus_edges_match_reference_model(stack, api, producer):
    events = [json.loads(line) for file_name, _, line in read_corpus_lines() if producer in file_name]
    deliver_events(api, *events)
    model = ReferenceModel([(None, event) for event in events])
    assert model.edge_time_ranges

    traversed_edges = set()
    for _, namespace, name in {node for edge in model.edge_time_ranges for node in edge if node[0] == "job"}:
        traversed_edges |= get_edges(api.get_graph(name, "job", namespace, depth=1), get_node_key)
    assert traversed_edges == set(model.edge_time_ranges)
    endpoint_columns = (
        "source_kind, source_namespace, source_name, target_kind, target_namespace, target_name"
    )
    assert {(row[:3], row[3:]) for row in stack.query_view(api, "edges", endpoint_columns)} == set(
        model.edge_time_ranges
    )
    for column in {source for source, _ in model.column_edges}:
        graph = api.get_graph(column[2], "column", column[1], column=column[3], direction="downstream")
        assert get_edges(graph, lambda node: ("dataset", *get_node_key(node)[1:])) == model.traverse_columns(
            column, 3
        )
