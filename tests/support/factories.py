"""Factories for OpenLineage events and lab events, and access to the corpus of real events."""

import os
import uuid
from pathlib import Path

import pytest

PRODUCER = "https://example.com/pipeline"
# For `parametrize`: every xdist worker must collect the same test ids.
FIXED_RUN_ID = "0198a3c2-7b1e-7c55-9d0a-3f6b2e8d4a10"
SCHEMA_URL = "https://openlineage.io/spec/2-0-2/OpenLineage.json"


def generate_id():
    return str(uuid.uuid4())


def make_facet(**fields):
    return {"_producer": PRODUCER, "_schemaURL": SCHEMA_URL, **fields}


def make_dataset(name, namespace="db", **facets):
    return {"namespace": namespace, "name": name} | ({"facets": facets} if facets else {})


def make_run_event(run_id=None, *, without=(), run_facets=None, **overrides):
    event = {
        "eventType": "COMPLETE",
        "eventTime": "2026-03-04T05:06:07.123456Z",
        "producer": PRODUCER,
        "schemaURL": SCHEMA_URL,
        "run": {"runId": run_id or generate_id()} | ({"facets": run_facets} if run_facets else {}),
        "job": {"namespace": "nightly", "name": "load"},
        "inputs": [make_dataset("raw")],
        "outputs": [make_dataset("clean")],
    } | overrides
    return {name: value for name, value in event.items() if name not in without}


def format_minute(minute):
    return f"2026-01-01T{minute // 60:02}:{minute % 60:02}:00.000Z"


def make_job_run_event(
    job, inputs=(), outputs=(), *, run=None, event_type="COMPLETE", minute=0, job_facets=None, **run_facets
):
    """Return a RunEvent of `job` in the namespace `jobs`. Each input or output is a dataset or its name."""
    inputs, outputs = (
        [make_dataset(dataset) if isinstance(dataset, str) else dataset for dataset in side]
        for side in (inputs, outputs)
    )
    job = make_dataset(job, "jobs", **job_facets or {})
    fields = {
        "eventType": event_type,
        "eventTime": format_minute(minute),
        "job": job,
        "inputs": inputs,
        "outputs": outputs,
    }
    return make_run_event(run, run_facets=run_facets, **fields)


def make_dataset_event(dataset, minute=0):
    """Return an OpenLineage DatasetEvent."""
    return make_run_event(
        without=["run", "job", "eventType", "inputs", "outputs"],
        dataset=dataset,
        eventTime=format_minute(minute),
    )


def make_symlinks_facet(name, namespace="db", kind="TABLE"):
    return make_facet(identifiers=[{"namespace": namespace, "name": name, "type": kind}])


def make_column_lineage(dataset_sources=(), **fields):
    """Return a `columnLineage` facet. Each source has the form `table.column`."""

    def make_input_fields(names):
        return [make_dataset(name.split(".")[0]) | {"field": name.split(".")[1]} for name in names]

    return make_facet(
        fields={name: {"inputFields": make_input_fields(names)} for name, names in fields.items()},
        dataset=make_input_fields(dataset_sources),
    )


def make_lab_event(**overrides):
    return {
        "type": "lineage",
        "operation": "aspirate",
        "timestamp": "2026-07-13T09:41:22.556Z",
        "inputs": {"entity_id": "source:A1"},
        "outputs": {"entity_id": "channel:0"},
    } | overrides


def get_lab_path(run_id):
    return f"/v1/runs/{run_id}/lineage/events"


def get_snapshot_path(run_id):
    return f"/v1/runs/{run_id}/lineage/workspace"


def to_original_event(event):
    """Reconstruct the original OpenLineage event from the served `event`."""
    return event["extras"] | {
        side: event[side]["datasets"] for side in ("inputs", "outputs") if side in event
    }


def get_corpus_directory():
    if not os.environ.get("THALWEG_CORPUS"):
        pytest.skip("THALWEG_CORPUS is not set to a directory of real events")
    return Path(os.environ["THALWEG_CORPUS"])


def read_corpus_lines():
    """Return `(file_stem, line_number, line)` for each event of the corpus."""
    return [
        (file.stem, line_number, line)
        for file in sorted((get_corpus_directory() / "events").glob("*.jsonl"))
        for line_number, line in enumerate(file.read_bytes().splitlines(), 1)
    ]
