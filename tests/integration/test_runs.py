"""Run state aggregation: out-of-order, conflicting and incomplete events."""

import pytest

from tests.support.api_client import BATCH_PATH, GRAPH_PATH, get_edges, get_error
from tests.support.factories import (
    format_minute,
    generate_id,
    get_lab_path,
    get_snapshot_path,
    make_dataset,
    make_facet,
    make_job_run_event,
    make_lab_event,
    make_run_event,
)

RUN_ID = generate_id()


def deliver_and_fetch_run(api, *events):
    """Deliver each event in a separate request, and return the run RUN_ID."""
    for event in events:
        api.deliver(event)
    return api.read(f"/v1/runs/{RUN_ID}")


def make_event(event_type, minute, *datasets, **facets):
    return make_job_run_event("job", *datasets, run=RUN_ID, event_type=event_type, minute=minute, **facets)


def make_parent_facet(run_id):
    return make_facet(run={"runId": run_id}, job=make_dataset("dag", "jobs"))


def get_names(datasets):
    return [dataset["name"] for dataset in datasets]


def test_start_after_complete_does_not_reopen_run(api):
    run = deliver_and_fetch_run(
        api, make_event("COMPLETE", 5), make_event("START", 1), make_event("RUNNING", 9)
    )
    assert (run["state"], run["startedAt"], run["endedAt"]) == (
        "COMPLETE",
        format_minute(1),
        format_minute(5),
    )
    assert [
        api.read("/v1/runs", state=state)["pagination"]["totalCount"] for state in ("RUNNING", "COMPLETE")
    ] == [0, 1]


def test_earliest_start_event_sets_start_time(api):
    run = deliver_and_fetch_run(api, make_event("START", 3), make_event("START", 2), make_event("START", 4))
    assert run["startedAt"] == format_minute(2)
    assert len(api.fetch_all_pages("/v1/runs")) == 1


def test_latest_terminal_event_wins_and_severity_breaks_ties(api):
    assert (
        deliver_and_fetch_run(api, make_event("FAIL", 2), make_event("COMPLETE", 2), make_event("ABORT", 2))[
            "state"
        ]
        == "FAIL"
    )
    one_nanosecond_later = make_event("COMPLETE", 2) | {"eventTime": "2026-01-01T01:02:00.000000001+01:00"}
    assert deliver_and_fetch_run(api, one_nanosecond_later)["state"] == "COMPLETE"


def test_fail_without_datasets_keeps_lineage_and_records_no_write(api):
    error_facet = make_facet(message="Disk full", programmingLanguage="JAVA")
    run = deliver_and_fetch_run(
        api, make_event("START", 1, ["a"], ["b"]), make_event("FAIL", 2, errorMessage=error_facet)
    )
    assert (get_names(run["inputs"]), get_names(run["outputs"])) == (["a"], ["b"])
    assert run["error"] == {"message": "Disk full", "programmingLanguage": "JAVA"}
    api.deliver(make_job_run_event("job", event_type="FAIL", minute=3))
    assert get_edges(api.get_graph("a", at=format_minute(9))) == {("a", "job"), ("job", "b")}
    assert api.get_detail("datasets", "b")["lastWrite"] is None


@pytest.mark.parametrize(
    ("processing_type", "last_write"), [("STREAMING", format_minute(7)), ("BATCH", None)]
)
def test_job_with_only_running_events_appears_in_graph(api, processing_type, last_write):
    job_facets = {"jobType": make_facet(processingType=processing_type, integration="FLINK")}
    run = deliver_and_fetch_run(
        api, *(make_event("RUNNING", minute, ["a"], ["b"], job_facets=job_facets) for minute in (7, 3))
    )
    assert (run["state"], run["startedAt"], run["endedAt"], run["lastEventAt"]) == (
        "RUNNING",
        None,
        None,
        format_minute(7),
    )
    for time_filter in ({}, {"at": format_minute(4)}, {"from": format_minute(60)}):
        assert get_edges(api.get_graph("a", **time_filter)) == {("a", "job"), ("job", "b")}
    assert get_edges(api.get_graph("a", to=format_minute(2))) == set()
    assert (api.get_detail("datasets", "b")["lastWrite"] or {}).get("at") == last_write


def test_latest_facet_value_wins_including_deletion(api):
    run = deliver_and_fetch_run(
        api,
        make_event("COMPLETE", 2, kept=make_facet(n=2), dropped=make_facet(_deleted=True)),
        make_event("START", 1, kept=make_facet(n=1), dropped=make_facet(n=1), early=make_facet(n=1)),
    )
    assert run["facets"] == {"early": make_facet(n=1), "kept": make_facet(n=2)}


def test_child_delivered_before_parent_is_linked(api):
    child_run_id = generate_id()
    api.deliver(make_job_run_event("task", run=child_run_id, parent=make_parent_facet(RUN_ID.upper())))
    assert get_error(api.get(f"/v1/runs/{RUN_ID}")) == (404, "run_not_found")
    assert api.read(f"/v1/runs/{child_run_id}")["parent"] == {
        "runId": RUN_ID,
        "job": make_dataset("dag", "jobs"),
    }
    run = deliver_and_fetch_run(api, make_event("COMPLETE", 1))
    assert ([child["runId"] for child in run["children"]], run["childCount"]) == ([child_run_id], 1)


@pytest.mark.parametrize(
    "parent",
    [make_parent_facet(RUN_ID), make_facet(run={}, job=make_dataset("dag"))],
    ids=["itself", "empty"],
)
def test_self_referencing_or_empty_parent_is_ignored(api, parent):
    run = deliver_and_fetch_run(api, make_event("COMPLETE", 1, ["a"], parent=parent))
    assert (run["parent"], run["children"], get_names(run["inputs"])) == (None, [], ["a"])


def test_run_list_applies_filters(api):
    run_ids = [generate_id() for _ in range(4)]
    api.deliver(
        [
            make_job_run_event("a", run=run_ids[0], event_type="START"),
            make_job_run_event("a", run=run_ids[0], minute=10),
        ],
        BATCH_PATH,
        provider_key="p",
    )
    api.deliver(
        make_job_run_event(
            "a", run=run_ids[1], event_type="FAIL", minute=20, parent=make_parent_facet(run_ids[0])
        )
    )
    api.deliver(
        make_job_run_event("b", run=run_ids[2], minute=30, parent=make_parent_facet(run_ids[0])),
        provider_key="p",
    )
    api.deliver(make_job_run_event("b", run=run_ids[3], event_type="START", minute=40))

    def list_indexes(**filters):
        pages = list(api.iter_pages("/v1/runs", _take=1, **filters))
        indexes = [run_ids.index(run["runId"]) for page in pages for run in page["data"]]
        assert {page["pagination"]["totalCount"] for page in pages} == {len(indexes)}
        return indexes

    assert list_indexes() == [3, 2, 1, 0]
    assert list_indexes(namespace="jobs", name="a") == [1, 0]
    assert list_indexes(namespace="jobs", name="unknown") == []
    assert list_indexes(namespace="jobs") == [3, 2, 1, 0]
    assert list_indexes(namespace="jobs", state="COMPLETE") == [2, 0]
    assert list_indexes(namespace="jobs", parentRunId=run_ids[0]) == [2, 1]
    assert list_indexes(parentRunId=run_ids[0]) == [2, 1]
    assert list_indexes(parentRunId=run_ids[0], namespace="jobs", name="b") == [2]
    assert list_indexes(state="COMPLETE") == [2, 0]
    assert list_indexes(provider_key="p") == [2, 0]
    assert list_indexes(**{"from": format_minute(5), "to": format_minute(20)}) == [1, 0]
    assert list_indexes(**{"from": "2026-01-02"}) == [3]


def test_namespace_filter_lists_only_runs_of_its_jobs(api):
    job_counts = {"a": 3, "ab": 2, "b": 7_000}  # 7,000 ids exceed the size limit of one ClickHouse parameter
    api.deliver(
        [
            make_run_event(job=make_dataset(f"job_{index}", namespace))
            for namespace, job_count in job_counts.items()
            for index in range(job_count)
        ],
        BATCH_PATH,
    )
    api.deliver(make_lab_event(), get_lab_path(RUN_ID))

    for namespace, job_count in (job_counts | {"unknown": 0}).items():
        page = api.read("/v1/runs", namespace=namespace, _take=1)
        runs = api.fetch_all_pages("/v1/runs", namespace=namespace, _take=1_000)
        assert page["pagination"]["totalCount"] == job_count
        assert [run["job"]["namespace"] for run in runs] == [namespace] * job_count
    assert get_error(api.get("/v1/runs", params={"name": "job_0"})) == (400, "validation_error")


def test_run_with_renamed_job_belongs_to_latest_name(api):
    run = deliver_and_fetch_run(
        api,
        make_job_run_event("later", ["a"], run=RUN_ID, minute=2),
        make_job_run_event("job", [], ["b"], run=RUN_ID, minute=1),
    )
    assert run["job"]["name"] == "later"
    assert api.fetch_all_pages("/v1/runs", namespace="jobs", name="job") == []
    assert get_edges(api.read(GRAPH_PATH, runId=RUN_ID)) == {("a", "later"), ("job", "b")}


def test_min_and_max_timestamps_round_trip(stack, api):
    min_time, max_time = "0001-01-01T00:00:00.000Z", "9999-12-31T23:59:59.999Z"
    run = deliver_and_fetch_run(
        api,
        make_event("START", 0, ["a"]) | {"eventTime": min_time},
        make_event("COMPLETE", 0, ["a"]) | {"eventTime": max_time},
    )
    assert (run["startedAt"], run["endedAt"]) == (min_time, max_time)
    assert [(edge["firstSeenAt"], edge["lastSeenAt"]) for edge in api.get_graph("a")["edges"]] == [
        (min_time, max_time)
    ]
    # The range of DateTime64 depends on the ClickHouse version.
    min_year = "1900" if stack.run_sql("SELECT version()").startswith("26.3.") else "0001"
    assert stack.query_view(api, "edges", "toString(first_seen_at)") == [
        (f"{min_year}-01-01 00:00:00.000000",)
    ]


def test_lab_run_is_created_by_first_snapshot_or_event(api):
    api.deliver({}, get_snapshot_path(RUN_ID), method="PUT")
    assert api.read(f"/v1/runs/{RUN_ID}")["eventCount"] == 0
    api.deliver(make_lab_event(), get_lab_path(RUN_ID))
    assert [(run["kind"], run["job"], run["eventCount"]) for run in api.fetch_all_pages("/v1/runs")] == [
        ("lab", None, 1)
    ]
