"""G7: runs, the graph and the views depend on the set of events, not on their order."""

import itertools
import random
import uuid
from functools import partial
from operator import itemgetter

import pytest

from tests.support.api_client import BATCH_PATH, GRAPH_PATH, get_edges
from tests.support.factories import (
    format_minute,
    make_column_lineage,
    make_dataset,
    make_dataset_event,
    make_facet,
    make_job_run_event,
    make_symlinks_facet,
)
from tests.support.reference_model import ReferenceModel, get_node_key
from thalweg_infra.clickhouse.accounts import VIEWS
from thalweg_schemas.rows.graph import RUN_STATUSES

TABLE_NAMES = [f"t{n}" for n in range(14)]
TIME_FILTERS = [
    {},
    {"at": format_minute(150)},
    {"at": format_minute(420)},
    {"from": format_minute(200), "to": format_minute(330)},
]


def get_dataset_key(connector, namespace, name):
    """Apply the rules of the connector `uppercase`: fold case, and map its namespace to `db`."""
    return ("db", name.lower()) if connector == "uppercase" else (namespace, name)


def make_events(seed):
    """Return random `(connector, event)` pairs: run events, static lineage, symlinks and schema changes."""
    rng, connector_events = random.Random(seed), []
    # Runs have distinct start times, but the events of one run can have equal times.
    minutes = iter(rng.sample(range(0, 600, 10), 40))

    def make_table(connector, **facets):
        name = rng.choice(TABLE_NAMES)
        return (
            make_dataset(name.upper(), "DSN", **facets)
            if connector == "uppercase"
            else make_dataset(name, **facets)
        )

    def make_output(connector):
        if connector == "uppercase" or rng.random() < 0.5:
            return make_table(connector)
        sources = [f"{rng.choice(TABLE_NAMES)}.{rng.choice('ab')}" for _ in range(3)]
        return make_table(
            connector,
            columnLineage=make_column_lineage(sources[2:] * rng.randint(0, 1), a=sources[:1], b=sources[1:2]),
        )

    run_ids = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(24)]
    for run_id in run_ids:
        job, connector, minute = f"j{rng.randrange(8)}", rng.choice([None, None, "uppercase"]), next(minutes)
        for index in range(rng.randint(1, 4)):
            facets = {"note": make_facet(n=rng.random())}
            if rng.random() < 0.3:
                facets["parent"] = make_facet(
                    run={"runId": rng.choice(run_ids[:3])}, job=make_dataset("j0", "jobs")
                )
            event = make_job_run_event(
                job,
                [make_table(connector) for _ in range(rng.choice([0, 0, 1, 2]))],
                [make_output(connector) for _ in range(rng.choice([0, 1]))],
                run=run_id.upper() if index % 2 else run_id,
                event_type=rng.choice(
                    ["START", "START", "RUNNING", "OTHER", "COMPLETE", "COMPLETE", "FAIL", "ABORT"]
                ),
                minute=minute + rng.randrange(3),
                **facets,
            )
            connector_events.append((connector, event))
    for _ in range(3):
        job_event = make_job_run_event(
            f"j{rng.randrange(9)}", [make_table(None)], [make_table(None)], minute=next(minutes)
        )
        connector_events.append(
            (None, {name: value for name, value in job_event.items() if name not in ("run", "eventType")})
        )
        symlinks = make_symlinks_facet(
            rng.choice([*TABLE_NAMES, "path"]), kind=rng.choice(["TABLE", "LOCATION"])
        )
        connector_events.append(
            (None, make_dataset_event(make_table(None, symlinks=symlinks), next(minutes)))
        )
    for index in range(7):
        schema = make_facet(_deleted=True) if index == 3 else make_facet(fields=[{"name": f"c{index}"}])
        connector_events.append(
            (
                None,
                make_dataset_event(make_dataset(rng.choice(TABLE_NAMES[:3]), schema=schema), next(minutes)),
            )
        )
    return connector_events


def fetch_run_counts(api):
    filters = [{}, *({"state": state} for state in RUN_STATUSES)]
    return [api.read("/v1/runs", _take=1, **params)["pagination"]["totalCount"] for params in filters]


def deliver_shuffled(stack, connector_events, rng):
    """Deliver the events to a new workspace, shuffled, with duplicates and in random batches."""
    api = stack.create_workspace()
    pending = connector_events + rng.sample(connector_events, 15)
    rng.shuffle(pending)
    rules_threshold = rng.randrange(len(pending))
    while pending:
        batch_size = rng.choice([1, 3, 20])
        batch, pending = pending[:batch_size], pending[batch_size:]
        for connector in (None, "uppercase"):
            if events := [event for event_connector, event in batch if event_connector == connector]:
                receipt = api.send_body(
                    events, BATCH_PATH, **({"connector_id": connector} if connector else {})
                )
        if rng.random() < 0.5:
            api.wait_for_delivery(receipt)
            api.read("/v1/datasets")  # Makes the read service load its topology incrementally.
            fetch_run_counts(api)
        if rules_threshold is not None and len(pending) <= rules_threshold:
            stack.set_connector(api, "uppercase", fold_case=True, namespaces={"dsn": "db"})
            rules_threshold = None
    api.deliver({})  # Returns only after all earlier deliveries are projected.
    return api


def fetch_derived_state(stack, api, model):
    """Return the response to every run, catalog, view and graph query, keyed by the query."""
    derived_state = {
        resource: api.fetch_all_pages(f"/v1/{resource}", _take=7)
        for resource in ("runs", "jobs", "datasets", "namespaces")
    }
    derived_state |= {run["runId"]: api.read(f"/v1/runs/{run['runId']}") for run in derived_state["runs"]}
    derived_state |= {view: stack.query_view(api, view) for view in VIEWS[2:]}
    derived_state["listed"] = {
        get_node_key(node) for node in api.fetch_all_pages("/v1/jobs") + api.fetch_all_pages("/v1/datasets")
    }
    derived_state["run pages"] = api.fetch_all_pages("/v1/runs", _take=7)
    derived_state["run counts"] = fetch_run_counts(api)
    for node in sorted(model.datasets | model.jobs):
        kind, namespace, name = node
        derived_state[node] = api.get_detail(f"{kind}s", name, namespace)
        for index, (time_filter, direction) in enumerate(
            itertools.product(TIME_FILTERS, ("upstream", "downstream"))
        ):
            depth = 1 + (index + len(name)) % 3
            derived_state[node, direction, depth, index // 2] = api.get_graph(
                name, kind, namespace, direction=direction, depth=depth, **time_filter
            )
        derived_state[node, "both", 20, 0] = api.get_graph(name, kind, namespace, depth=20)
        derived_state[node, "truncated"] = api.get_graph(name, kind, namespace, depth=20, limit=6)
    for column in sorted({source for source, _ in model.column_edges}):
        derived_state["column", column] = api.get_graph(
            column[2], "column", column=column[3], direction="downstream"
        )
    return derived_state


def format_endpoint_columns(*columns):
    return ", ".join(f"{endpoint}_{column}" for endpoint in ("source", "target") for column in columns)


def format_time_columns(*columns):
    return ", ".join(f"formatDateTime({column}, '%FT%T.000Z')" for column in columns)


def list_expected_runs(model):
    """Return the model's runs, newest first. Static lineage has no run id and is excluded."""
    return sorted((run for run in model.runs if run.id), key=lambda run: run.earliest_time, reverse=True)


def assert_runs_match_model(api, derived_state, model):
    runs, summaries = list_expected_runs(model), derived_state["run pages"]
    get_fields = itemgetter("runId", "startedAt", "endedAt", "state", "eventCount")
    assert list(map(get_fields, summaries)) == [
        (run.id, run.started_at, *run.end_time_and_state, len(run.events)) for run in runs
    ]
    states = [run.end_time_and_state[1] for run in runs]
    assert derived_state["run counts"] == [len(runs), *map(states.count, RUN_STATUSES)]
    for run in runs:
        detail = derived_state[run.id]
        assert set(map(get_node_key, detail["inputs"])) == run.inputs
        assert set(map(get_node_key, detail["outputs"])) == run.outputs
        assert detail["children"] == [summary for summary in summaries if summary["parentRunId"] == run.id]
        latest_events = [event for event in run.events if event["eventTime"] == run.events[-1]["eventTime"]]
        assert detail["facets"]["note"] in [event["run"]["facets"]["note"] for event in latest_events]
        input_edges = {(dataset, run.job) for dataset in run.inputs}
        output_edges = {(run.job, dataset) for dataset in run.outputs}
        assert get_edges(api.read(GRAPH_PATH, runId=run.id), get_node_key) == input_edges | output_edges


def assert_catalog_matches_model(derived_state, model):
    assert derived_state["listed"] == model.datasets | model.jobs
    for node in model.datasets:
        assert derived_state[node]["schema"] == model.facets.get(node, {}).get("schema", {}).get("fields")
        assert (derived_state[node]["lastWrite"] or {}).get("at") == model.get_last_write_time(node)


def assert_graphs_match_model(derived_state, model):
    for query, graph in derived_state.items():
        if isinstance(query, tuple) and len(query) == 4:
            start_node, direction, depth, filter_index = query
            expected_edges = model.traverse_datasets(
                start_node, direction, depth, **TIME_FILTERS[filter_index]
            )
            assert get_edges(graph, get_node_key) == expected_edges, query
            keys_by_id = {node["id"]: get_node_key(node) for node in graph["nodes"]}
            for edge in graph["edges"]:
                edge_key = keys_by_id[edge["source"]], keys_by_id[edge["target"]]
                assert (edge["firstSeenAt"], edge["lastSeenAt"]) == model.edge_time_ranges[edge_key]
        elif query[0] == "column":
            traversed_edges = get_edges(graph, lambda node: ("dataset", *get_node_key(node)[1:]))
            assert traversed_edges == model.traverse_columns(query[1], 3)


def assert_views_match_model(stack, api, derived_state, model):
    query_view = partial(stack.query_view, api)
    endpoint_columns = format_endpoint_columns("kind", "namespace", "name")
    edges = query_view("edges", f"{endpoint_columns}, {format_time_columns('first_seen_at', 'last_seen_at')}")
    assert {(row[:3], row[3:6]): row[6:] for row in edges} == model.edge_time_ranges
    assert len(edges) == len(model.edge_time_ranges)

    column_edges = query_view("column_edges", format_endpoint_columns("namespace", "name", "column"))
    assert {(("dataset", *row[:3]), ("dataset", *row[3:])) for row in column_edges} == model.column_edges

    run_rows = query_view("runs", f"run_id, {format_time_columns('started_at', 'ended_at')}, state")
    assert set(run_rows) == {
        (run.id, run.started_at, *run.end_time_and_state) for run in list_expected_runs(model)
    }

    last_write_column = format_time_columns("last_write_at")
    dataset_rows = query_view("datasets", f"'dataset', namespace, name, {last_write_column}")
    assert dataset_rows == sorted((*node, model.get_last_write_time(node)) for node in model.datasets)
    assert query_view("jobs", "'job', namespace, name") == sorted(model.jobs)
    assert query_view("dataset_columns", "name, column") == sorted(
        (node[2], field["name"]) for node in model.datasets for field in derived_state[node]["schema"] or []
    )


@pytest.mark.parametrize("seed", range(2))
def test_shuffled_and_duplicated_events_match_reference_model(stack, seed):
    connector_events = make_events(seed)
    model, rng = ReferenceModel(connector_events, get_dataset_key), random.Random(seed)
    api = deliver_shuffled(stack, connector_events, rng)
    derived_state = fetch_derived_state(stack, api, model)

    assert_catalog_matches_model(derived_state, model)
    assert_runs_match_model(api, derived_state, model)
    assert_graphs_match_model(derived_state, model)
    assert_views_match_model(stack, api, derived_state, model)
    assert len(stack.query_view(api, "events", "id")) == len(connector_events)

    assert fetch_derived_state(stack, deliver_shuffled(stack, connector_events, rng), model) == derived_state
    if seed == 0:
        stack.run_cli("rebuild", "--workspace", api.workspace)
        assert fetch_derived_state(stack, api, model) == derived_state
