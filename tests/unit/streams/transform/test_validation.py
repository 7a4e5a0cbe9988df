import copy
import json
import random

import pytest

from tests.support.factories import (
    generate_id,
    make_dataset,
    make_facet,
    make_lab_event,
    make_run_event,
    to_original_event,
)
from tests.support.official_schemas import find_invalid_facets, iter_facet_examples, iter_facets
from tests.support.parsing import parse_event
from thalweg_streams.transform.issues import MAX_ISSUES_PER_SEVERITY, ValidationReport
from thalweg_streams.transform.validation import validate_event

JOB_EVENT = {"without": ["run", "eventType"]}
DATASET_EVENT = {"without": ["run", "eventType", "job", "inputs", "outputs"], "dataset": make_dataset("d")}


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        *(({"without": [name]}, f"/{name}") for name in ("eventTime", "producer", "schemaURL", "job")),
        ({"without": ["run", "job"]}, ""),
        ({"run": {}}, "/run/runId"),
        ({"run": "x"}, "/run"),
        ({"run": {"runId": "abc"}}, "/run/runId"),
        ({"run": {"runId": generate_id() + "\n"}}, "/run/runId"),
        ({"job": None}, "/job"),
        ({"job": {"namespace": "", "name": "n"}}, "/job/namespace"),
        ({"job": {"namespace": "n", "name": 5}}, "/job/name"),
        ({"inputs": {}}, "/inputs"),
        ({"outputs": [make_dataset("a"), None]}, "/outputs/1"),
        ({"outputs": [make_dataset("a"), make_dataset("")]}, "/outputs/1/name"),
        ({"eventType": "DONE"}, "/eventType"),
        ({"eventType": 1}, "/eventType"),
        ({"producer": 1}, "/producer"),
        ({"eventTime": 1700000000}, "/eventTime"),
        ({"eventTime": "2026-01-01T10:00:00"}, "/eventTime"),
        ({"eventTime": "2026-02-30T10:00:00Z"}, "/eventTime"),
        ({"eventTime": "2026-01-01"}, "/eventTime"),
        (DATASET_EVENT | {"dataset": {"name": "n"}}, "/dataset/namespace"),
    ],
)
def test_invalid_event_is_rejected_with_pointer(changes, pointer):
    fields, errors, _ = parse_event(make_run_event(**changes))
    assert (fields, errors) == (None, [pointer])


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({"producer": "my script"}, "/producer"),
        ({"eventType": "start"}, "/eventType"),
        ({"without": ["run"]}, "/eventType"),
        ({"eventTime": "2026-01-01T10:00:00+01:00[Europe/Paris]"}, "/eventTime"),
        ({"eventTime": "2026-01-01T10:00Z"}, "/eventTime"),
        ({"eventTime": "0001-01-01T00:00:00+01:00"}, "/eventTime"),
        ({"eventType": None}, "/eventType"),
        ({"inputs": None}, "/inputs"),
        ({"inputs": [make_dataset("a") | {"inputFacets": None}]}, "/inputs/0/inputFacets"),
        ({"run_facets": {"a/b~": 5}}, "/run/facets/a~1b~0"),
        ({"run_facets": {"custom": {"_schemaURL": "x:y"}}}, "/run/facets/custom/_producer"),
        (
            {"run_facets": {"parent": make_facet(run={}, job=make_dataset("j"))}},
            "/run/facets/parent/run/runId",
        ),
        ({"outputs": [make_dataset("a", schema=make_facet(fields=None))]}, "/outputs/0/facets/schema"),
        (
            {"outputs": [make_dataset("a", schema=make_facet(fields=[{}]))]},
            "/outputs/0/facets/schema/fields/0/name",
        ),
    ],
)
def test_nonstandard_event_is_served_unchanged_with_warning(changes, pointer):
    event = make_run_event(**changes)
    fields, _, warnings = parse_event(event)
    assert warnings == [pointer]
    assert to_original_event(fields) == event


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"schemaURL": "https://openlineage.io/spec/1-0-5/OpenLineage.json#/x"}, {"version": "1.0.5"}),
        ({"eventTime": "2026-01-01T00:00:00.999999999-23:59"}, {"timestamp": "2026-01-01T23:59:00.999Z"}),
        ({"eventTime": "1969-12-31t23:59:59.9999z"}, {"timestamp": "1969-12-31T23:59:59.999Z"}),
        ({"eventTime": "0001-01-01T00:00:00Z"}, {"timestamp": "0001-01-01T00:00:00.000Z"}),
        ({"eventTime": "2016-12-31T23:59:60Z"}, {"timestamp": "2017-01-01T00:00:00.000Z"}),
        ({"without": ["eventType"]}, {"operation": "other"}),
        ({"run_facets": {"mine": make_facet(anything=[None])}}, {"operation": "complete"}),
        (
            {"outputs": [make_dataset("a", documentation=make_facet(_deleted=True))]},
            {"operation": "complete"},
        ),
        (JOB_EVENT, {"operation": "job", "runId": None}),
        (DATASET_EVENT, {"operation": "dataset", "runId": None, "workflowId": None, "inputs": None}),
    ],
)
def test_valid_event_is_parsed_without_warnings(changes, expected):
    fields, _, warnings = parse_event(make_run_event(**changes))
    assert warnings == []
    assert {name: fields.get(name) for name in expected} == expected


def test_lenient_workspace_accepts_missing_producer_schema_url_and_timezone():
    event = make_run_event(without=["producer", "schemaURL"], eventTime="2021-11-03T10:53:52.4")
    fields, _, warnings = parse_event(event, lenient=True)
    assert warnings == ["/eventTime", "/producer", "/schemaURL"]
    assert (fields["timestamp"], "actor" in fields, "version" in fields) == (
        "2021-11-03T10:53:52.400Z",
        False,
        False,
    )


def test_normalization_drops_invalid_facet_and_strips_nulls():
    invalid_facet, facet_with_null = make_facet(owners=[{}]), {"fields": [{"name": "a", "type": None}]}
    event = make_run_event(outputs=[make_dataset("a", ownership=invalid_facet, schema=facet_with_null)])
    facets = validate_event(event, False, ValidationReport(0)).normalized["outputs"][0]["facets"]
    assert (list(facets), facets["schema"]["fields"]) == (["schema"], [{"name": "a"}])


def test_issue_count_is_limited_per_severity():
    assert len(parse_event(make_run_event(inputs=[{}] * 100_000))[1]) == MAX_ISSUES_PER_SEVERITY
    dataset = make_dataset("a", schema=make_facet(fields=[{}]))
    assert len(parse_event(make_run_event(inputs=[dataset] * 20_000))[2]) == MAX_ISSUES_PER_SEVERITY


def test_invalid_facet_at_max_depth_gives_only_warning():
    column = {}
    for _ in range(96):
        column = {"name": "a", "fields": [column]}
    fields, _, (pointer,) = parse_event(
        make_run_event(outputs=[make_dataset("a", schema=make_facet(fields=[column]))])
    )
    assert fields is not None
    assert pointer.endswith("/fields/0/name")


@pytest.mark.parametrize(
    ("changes", "errors", "warnings"),
    [
        ({"type": ""}, ["/type"], []),
        ({"operation": None}, ["/operation"], []),
        ({"timestamp": "2026-01-01T10:00:00"}, ["/timestamp"], []),
        ({"inputs": []}, ["/inputs"], []),
        ({"stepId": None}, [], ["/stepId"]),
        ({"sequence": "1", "custom": 1}, [], ["/sequence"]),
    ],
)
def test_lab_event_issues_have_expected_pointers(changes, errors, warnings):
    fields, *pointers = parse_event(make_lab_event(**changes), kind="lab", run_id=generate_id())
    assert pointers == [errors, warnings]
    assert fields is None if errors else "sequence" not in fields


def make_event_with_facet(base, name, value):
    facets = {name: value}
    return make_run_event(
        **{
            "RunFacet": {"run_facets": facets},
            "JobFacet": {"job": make_dataset("j", **facets)},
            "DatasetFacet": {"inputs": [make_dataset("d", **facets)]},
            "InputDatasetFacet": {"inputs": [make_dataset("d") | {"inputFacets": facets}]},
            "OutputDatasetFacet": {"outputs": [make_dataset("d") | {"outputFacets": facets}]},
        }[base]
    )


def corrupt_member(value, rng):
    """Delete one random member of `value`, at any depth, or replace it with a value of another type."""
    members, containers = [], [value]
    for container in containers:
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            members.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    container, key = rng.choice(members)
    if rng.random() < 0.5:
        del container[key]
    else:
        container[key] = rng.choice([None, 1.5, [1], True])


def test_facet_validation_agrees_with_official_schemas():
    examples, rng, invalid_count = list(iter_facet_examples()), random.Random(3), 0
    assert len(examples) > 35
    for base, name, example in examples:
        assert validate_event(
            make_event_with_facet(base, name, example), False, report := ValidationReport(0)
        )
        assert report.warnings == [], name
        # Thalweg does not look inside a subset's condition, or at the facets that a parent carries.
        for _ in range(0 if name == "subset" or '"facets"' in json.dumps(example) else 15):
            corrupt_member(corrupted := copy.deepcopy(example), rng)
            event = make_event_with_facet(base, name, corrupted)
            validate_event(event, False, report := ValidationReport(0))
            assert bool(report.warnings) == bool(find_invalid_facets(event)), list(iter_facets(event))
            invalid_count += bool(report.warnings)
    assert invalid_count > 200
