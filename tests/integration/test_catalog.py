"""The job, dataset, namespace and search routes."""

import http.client
import json
from urllib.parse import urlencode

import pytest

from tests.support.api_client import BATCH_PATH, GRAPH_PATH, get_edges, get_error
from tests.support.factories import (
    format_minute,
    generate_id,
    make_dataset,
    make_facet,
    make_job_run_event,
    make_symlinks_facet,
)

EDGE_CASE_NAMES = [
    "a:b/c@d?e#f&g=h",
    "line\nbreak\ttab",
    "  ",
    "%41+",
    "表/таблица",
    "nul\x00'\"\\",
    "x" * 200_000,
    "é" * 100_000,
]


def make_schema_facet(*names):
    return make_facet(fields=[{"name": name, "type": "INT"} for name in names])


def test_dataset_detail_has_schema_history_owners_tags_quality_and_custom_facets(stack, api):
    run_id = generate_id()
    assertions = [
        {"assertion": "not_null", "column": "a", "success": False},
        {"assertion": "unique", "success": True},
    ]
    facets = {
        "ownership": make_facet(owners=[{"name": "team:sales"}]),
        "tags": make_facet(tags=[{"key": "pii", "value": "true"}]),
        "documentation": make_facet(description="Orders"),
        "custom": make_facet(big=10**30),
    }
    events = [
        make_job_run_event(
            "load", [], [make_dataset("t", schema=make_schema_facet("a", "b"))], run=run_id, minute=20
        ),
        make_job_run_event(
            "load", [], [make_dataset("t", schema=make_schema_facet("a"), **facets)], minute=10
        ),
        make_job_run_event("skipped", [], ["t"], event_type="ABORT", minute=30),
        make_job_run_event(
            "test",
            [
                make_dataset("t")
                | {"inputFacets": {"dataQualityAssertions": make_facet(assertions=assertions)}}
            ],
            minute=40,
        ),
        make_job_run_event(
            "test",
            [
                make_dataset(
                    "t", dataQualityAssertions=make_facet(assertions=[assertions[0] | {"success": True}])
                )
            ],
            minute=5,
        ),
    ]
    api.deliver(events, BATCH_PATH)

    dataset = api.get_detail("datasets", "t")
    assert dataset["schema"] == make_schema_facet("a", "b")["fields"]
    assert [(len(version["fields"]), version["firstSeenAt"]) for version in dataset["schemaHistory"]] == [
        (2, format_minute(20)),
        (1, format_minute(10)),
    ]
    assert (dataset["description"], dataset["owners"], dataset["tags"]) == (
        "Orders",
        [{"name": "team:sales"}],
        facets["tags"]["tags"],
    )
    assert dataset["facets"]["custom"] == facets["custom"]
    assert [
        (result["assertion"], result["success"], result["checkedAt"]) for result in dataset["qualityResults"]
    ] == [
        ("not_null", False, format_minute(40)),
        ("unique", True, format_minute(40)),
    ]
    assert dataset["lastWrite"] == {
        "at": format_minute(20),
        "runId": run_id,
        "job": make_dataset("load", "jobs"),
    }
    assert stack.query_view(api, "datasets", "description, owners, tags.key") == [
        ("Orders", ["team:sales"], ["pii"])
    ]
    assert stack.query_view(api, "quality_results", "assertion, success") == [
        ("not_null", False),
        ("not_null", True),
        ("unique", True),
    ]


def test_job_detail_has_latest_run_datasets_and_facets(stack, api):
    run_id, job_facets = generate_id(), {"ownership": make_facet(owners=[{"name": "team"}])}
    api.deliver(
        [
            make_job_run_event("job", ["a"], ["b"], run=run_id, event_type="FAIL", minute=9),
            make_job_run_event("job", ["c"], job_facets=job_facets),
        ],
        BATCH_PATH,
    )
    job = api.get_detail("jobs", "job", "jobs")
    assert (job["latestRun"]["runId"], [dataset["name"] for dataset in job["inputs"]], job["owners"]) == (
        run_id,
        ["a", "c"],
        [{"name": "team"}],
    )
    assert stack.query_view(api, "jobs", "owners, run_count, last_run_id, last_run_state") == [
        (["team"], 2, run_id, "FAIL")
    ]


def test_null_fields_and_invalid_facet_affect_only_that_facet(api):
    dataset = make_dataset(
        "t", schema=make_facet(fields=None), symlinks=make_facet(identifiers=[{"name": "alias"}])
    )
    assert len(api.deliver(make_job_run_event("job", ["a"], [dataset]))["warnings"]) == 2
    assert (api.get_detail("datasets", "t")["schema"], api.get_detail("datasets", "t")["aliases"]) == ([], [])
    assert get_edges(api.get_graph("t")) == {("a", "job"), ("job", "t")}


def test_dataset_stays_dropped_until_later_write(stack, api):
    def is_dropped():
        dropped = api.get_detail("datasets", "t")["dropped"]
        assert stack.query_view(api, "datasets", "dropped") == [(dropped,)]
        return dropped

    api.deliver(
        make_job_run_event(
            "drop",
            [],
            [make_dataset("t", lifecycleStateChange=make_facet(lifecycleStateChange="DROP"))],
            minute=5,
        )
    )
    api.deliver(make_job_run_event("late write", [], ["t"], minute=1))
    assert is_dropped() is True
    api.deliver(make_job_run_event("again", [], ["t"], minute=9))
    assert is_dropped() is False


def test_lineage_continues_across_rename(api):
    rename_facet = make_facet(lifecycleStateChange="RENAME", previousIdentifier=make_dataset("old"))
    api.deliver(
        [
            make_job_run_event(
                "rename", [], [make_dataset("new", lifecycleStateChange=rename_facet)], minute=5
            ),
            make_job_run_event("load", [], ["old"]),
        ],
        BATCH_PATH,
    )
    assert get_edges(api.get_graph("new")) == {("load", "old"), ("old", "rename"), ("rename", "new")}
    old_dataset = api.get_detail("datasets", "old")
    assert (
        old_dataset["dropped"],
        old_dataset["renamedTo"],
        api.get_detail("datasets", "new")["dropped"],
    ) == (
        True,
        make_dataset("new"),
        False,
    )


def test_lists_and_search_apply_filters_and_resolve_aliases(api):
    aliased_dataset = make_dataset("s3/path", "lake", symlinks=make_symlinks_facet("sales.Orders"))
    api.deliver(
        make_job_run_event("load_orders", ["sales.Orders", "orders_archive", "users"], [aliased_dataset])
    )

    def list_names(path, **params):
        return [item["name"] for item in api.fetch_all_pages(path, _take=1, **params)]

    assert (
        list_names("/v1/datasets")
        == list_names("/v1/datasets", namespace="db")
        == ["orders_archive", "sales.Orders", "users"]
    )
    assert (
        list_names("/v1/datasets", namespace="lake")
        == list_names("/v1/datasets", namespace="db", name="none")
        == []
    )
    assert api.fetch_all_pages("/v1/namespaces", _take=1) == [
        {"name": "db", "jobCount": 0, "datasetCount": 3},
        {"name": "jobs", "jobCount": 1, "datasetCount": 0},
    ]
    assert list_names("/v1/search", q="ORDERS") == ["load_orders", "sales.Orders", "orders_archive"]
    assert list_names("/v1/search", q="orders", kind="job") == ["load_orders"]
    assert list_names("/v1/search", q="3/p") == ["sales.Orders"]
    assert list_names("/v1/search", q="%") == []


@pytest.mark.parametrize(
    ("path", "code", "cause"),
    [
        ("search", "validation_error", "`q`"),
        ("datasets?name=a", "validation_error", "namespace"),
        ("jobs?_cursor=x", "invalid_cursor", "cursor"),
        ("runs?state=DONE", "validation_error", "state"),
        ("runs?name=a", "validation_error", "namespace"),
        ("runs?_cursor=e30", "invalid_cursor", "cursor"),
        ("runs/1", "validation_error", "runId"),
    ],
)
def test_invalid_query_returns_400(stack, path, code, cause):
    response = stack.create_client(stack.first_token).get(f"/v1/{path}")
    assert get_error(response) == (400, code)
    assert cause in response.json()["detail"]["message"]


def test_edge_case_names_are_stored_listed_and_queryable(stack, api):
    def fetch_json(path, **params):  # httpx rejects a URL longer than 64 KiB.
        connection = http.client.HTTPConnection("127.0.0.1", stack.port)
        connection.request(
            "GET", f"{path}?{urlencode(params)}", headers={"Authorization": f"Bearer {api.token}"}
        )
        document = json.load(connection.getresponse())
        connection.close()
        return document

    names = [*EDGE_CASE_NAMES, "x" * 200_000 + "y"]
    api.deliver(
        [make_job_run_event(name, [make_dataset(name, name)], [make_dataset(name)]) for name in names],
        BATCH_PATH,
    )
    assert [job["name"] for job in api.fetch_all_pages("/v1/jobs", _take=1)] == sorted(names)
    assert len({item["id"] for item in api.fetch_all_pages("/v1/datasets", _take=1)}) == 2 * len(names)
    assert {name for (name,) in stack.query_view(api, "datasets", "name")} == set(names)
    for name in names:
        graph = fetch_json(GRAPH_PATH, kind="dataset", namespace=name, name=name)
        assert [node["name"] for node in graph["nodes"]] == [name] * 3
        assert (
            fetch_json("/v1/datasets", namespace="db", name=name)["data"][0]["lastWrite"]["job"]["name"]
            == name
        )
        assert len(fetch_json("/v1/runs", namespace="jobs", name=name)["data"]) == 1
        assert name in [item["name"] for item in fetch_json("/v1/search", q=name)["data"]]
