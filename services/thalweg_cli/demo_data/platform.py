"""The OpenLineage events of one night's pipelines on the shop's data platform."""

import random
import uuid
from datetime import datetime, timedelta
from typing import Any

from thalweg_cli.demo_data.shop import LAKE, PIPELINES, STREAMING_STEP, TABLES, Pipeline, Step

JsonObject = dict[str, Any]
ProviderEvent = tuple[str, JsonObject]  # the provider, and its event

LIVE_TIME_SCALE = 1 / 60  # one simulated minute per second

_PRODUCER = "urn:thalweg:demo"
_SCHEMA_URL = "https://openlineage.io/spec/2-0-2/OpenLineage.json"
_ERROR_MESSAGE_BY_TOOL = {
    "airflow": "OperationalError: canceling statement due to conflict with recovery",
    "dbt": "Database Error: Numeric value 'n/a' is not recognized",
    "spark": "SparkException: Job aborted: an executor was killed for exceeding its memory limit",
}


def generate_nightly_events(start: datetime, time_scale: float = 1) -> list[ProviderEvent]:
    """Return events in time order. Every fifth day a step fails and is retried. On Mondays a test fails."""
    return _NightlySimulation(start, time_scale).events


class _NightlySimulation:
    def __init__(self, start: datetime, time_scale: float) -> None:
        self.events: list[ProviderEvent] = []
        self._rng = random.Random(start.isoformat())
        self._now, self._time_scale, self._day = start, time_scale, start.toordinal()
        steps = [step for pipeline in PIPELINES for step in pipeline.steps]
        self._failing_step = self._rng.choice(steps) if self._day % 5 == 0 else None
        stream = _create_job("flink", STREAMING_STEP.job, "STREAMING")
        for pipeline in PIPELINES:
            run = {"runId": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{_PRODUCER}:{STREAMING_STEP.job}"))}
            self._emit_event("flink", "RUNNING", run, stream, self._build_datasets(STREAMING_STEP))
            self._run_pipeline(pipeline)

    def _run_pipeline(self, pipeline: Pipeline) -> None:
        tool, run, job = pipeline.tool, self._create_run(), _create_job(pipeline.tool, pipeline.name)
        parent = _create_facet(run=run, job={"namespace": job["namespace"], "name": job["name"]})
        self._emit_event(tool, "START", run, job, {})
        for step in pipeline.steps:
            for should_fail in (True, False) if step is self._failing_step else (False,):
                self._run_step(
                    tool, _create_job(tool, f"{pipeline.name}.{step.job}"), step, parent, should_fail
                )
        self._emit_event(tool, "COMPLETE", run, job, {})

    def _run_step(
        self, tool: str, job: JsonObject, step: Step, parent: JsonObject, should_fail: bool
    ) -> None:
        run, datasets = self._create_run() | {"facets": {"parent": parent}}, self._build_datasets(step)
        self._emit_event(tool, "START", run, job, datasets)
        self._now += timedelta(minutes=step.minutes * self._rng.uniform(0.7, 1.4) * self._time_scale)
        if should_fail:
            error = _create_facet(
                message=_ERROR_MESSAGE_BY_TOOL[tool],
                programmingLanguage="scala" if tool == "spark" else "python",
            )
            self._emit_event(
                tool, "FAIL", run | {"facets": {"parent": parent, "errorMessage": error}}, job, {}
            )
            return
        (output,) = datasets["outputs"]
        statistics = _create_facet(rowCount=int(step.minutes * self._rng.uniform(38_000, 42_000)))
        output_with_statistics = output | {"outputFacets": {"outputStatistics": statistics}}
        self._emit_event(tool, "COMPLETE", run, job, datasets | {"outputs": [output_with_statistics]})
        if step.tests:
            results = [
                {"assertion": kind, "column": column, "success": column != "email" or self._day % 7 != 1}
                for kind, column in map(str.split, step.tests)
            ]
            tested_dataset = _get_dataset_reference(step.output_key) | {
                "inputFacets": {"dataQualityAssertions": _create_facet(assertions=results)}
            }
            test_run, test_job = (
                self._create_run() | {"facets": {"parent": parent}},
                _create_job(tool, job["name"] + ".test"),
            )
            for event_type in ("START", "COMPLETE"):
                self._emit_event(tool, event_type, test_run, test_job, {"inputs": [tested_dataset]})

    def _build_datasets(self, step: Step) -> JsonObject:
        columns = self._parse_columns(step.output_key)
        lineage = {
            name: {
                "inputFields": [_get_dataset_reference(table) | {"field": field} for table, field in sources]
            }
            for name, _, sources in columns
        }
        output = self._build_dataset(step.output_key)
        output["facets"]["columnLineage"] = _create_facet(fields=lineage)
        input_keys = dict.fromkeys(table for _, _, sources in columns for table, _ in sources)
        return {"inputs": [self._build_dataset(table) for table in input_keys], "outputs": [output]}

    def _build_dataset(self, key: str) -> JsonObject:
        table = TABLES[key]
        fields = [{"name": name, "type": kind} for name, kind, _ in self._parse_columns(key)]
        facets = {
            "schema": _create_facet(fields=fields),
            "documentation": _create_facet(description=table.description),
            "ownership": _create_facet(owners=[{"name": f"team:{table.owner}", "type": "MAINTAINER"}]),
        }
        if any(field["name"] == "email" for field in fields):
            facets["tags"] = _create_facet(tags=[{"key": "pii", "value": "true", "field": "email"}])
        if table.namespace == LAKE and not table.name.endswith(".csv"):
            alias = {
                "namespace": "hive://shop-metastore",
                "name": table.name.replace("/", "."),
                "type": "TABLE",
            }
            facets["symlinks"] = _create_facet(identifiers=[alias])
        return _get_dataset_reference(key) | {"facets": facets}

    def _parse_columns(self, key: str) -> list[tuple[str, str, list[list[str]]]]:
        """Return each column's name, type and sources. Orders have a `voucher` column every other week."""
        text = TABLES[key].columns
        if key in ("db_orders", "orders") and self._day // 7 % 2:
            text += ", voucher VARCHAR" + (" = db_orders.voucher" if key == "orders" else "")
        column_tokens = [column.split() for column in text.split(", ")]
        return [
            (name, kind, [source.split(".") for source in rest[1:]]) for name, kind, *rest in column_tokens
        ]

    def _create_run(self) -> JsonObject:
        return {"runId": str(uuid.UUID(int=self._rng.getrandbits(128), version=4))}

    def _emit_event(
        self, tool: str, event_type: str, run: JsonObject, job: JsonObject, datasets: JsonObject
    ) -> None:
        self._now += timedelta(seconds=self._rng.uniform(2, 12) * self._time_scale)
        common_fields = {"eventType": event_type, "eventTime": self._now.isoformat(), "run": run, "job": job}
        self.events.append(
            (f"demo-{tool}", common_fields | datasets | {"producer": _PRODUCER, "schemaURL": _SCHEMA_URL})
        )


def _create_job(tool: str, name: str, processing_type: str = "BATCH") -> JsonObject:
    job_type = _create_facet(processingType=processing_type, integration=tool.upper(), jobType="JOB")
    return {"namespace": f"shop-{tool}", "name": name, "facets": {"jobType": job_type}}


def _get_dataset_reference(key: str) -> JsonObject:
    return {"namespace": TABLES[key].namespace, "name": TABLES[key].name}


def _create_facet(**fields: Any) -> JsonObject:
    return {"_producer": _PRODUCER, "_schemaURL": f"{_SCHEMA_URL}#/$defs/BaseFacet", **fields}
