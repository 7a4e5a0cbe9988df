"""Seeded benchmark events. Every system receives the same events."""

import itertools
import json
import os
import random
import re
import time
import uuid
from datetime import UTC, datetime
from functools import lru_cache

from tests.support.factories import PRODUCER, SCHEMA_URL, make_facet, make_lab_event, read_corpus_lines
from tests.support.parsing import parse_event

_WORDS = ["order", "customer", "invoice", "item", "stock", "visit", "price", "region", "store", "refund"]
_TYPES = ["BIGINT", "VARCHAR", "TIMESTAMP", "NUMERIC", "BOOLEAN"]
_RUN_ID = re.compile(rb'(?<="runId":")([^"]+)')


def generate_run_id(rng, now):
    """Return a UUIDv7, as OpenLineage clients generate."""
    digits = b"%012x%020x" % (int(now * 1000), rng.getrandbits(80))
    return b"%s-%s-7%s-8%s-%s" % (digits[:8], digits[8:12], digits[13:16], digits[17:20], digits[20:])


def render_event(template, event_type, run, now):
    head = b'{"eventType":"%s","eventTime":"%s.%06dZ","run":{"runId":"%s"},'
    return head % (event_type, _format_second(int(now)), now % 1 * 1e6, run) + template


@lru_cache(1)
def _format_second(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19].encode()


def _make_columns(rng, count):
    return [
        {"name": f"{rng.choice(_WORDS)}_{index}", "type": rng.choice(_TYPES)}
        for index in rng.sample(range(10 * count), count)
    ]


def _build_template(job, inputs, output, sources):
    """Return the JSON that a job's runs share. `sources` maps each output column to its input fields."""
    if sources:
        fields = {name: {"inputFields": input_fields} for name, input_fields in sources.items()}
        output = output | {"facets": output["facets"] | {"columnLineage": make_facet(fields=fields)}}
        tables = " JOIN ".join(table["name"] for table in inputs)
        query = f"INSERT INTO {output['name']} SELECT {', '.join(sources)} FROM {tables} USING (id)"
        job = job | {"facets": {"sql": make_facet(query=query)}}
    members = {
        "producer": PRODUCER,
        "schemaURL": SCHEMA_URL,
        "job": job,
        "inputs": inputs,
        "outputs": [output],
    }
    return json.dumps(members, separators=(",", ":")).encode()[1:]


class WarehouseWorkload:
    """Job N reads two tables that earlier jobs wrote, and writes one new table. A run has two events."""

    def __init__(self, columns=11, jobs=2_000):
        self._rng = rng = random.Random(1)
        self._columns = [_make_columns(rng, columns) for _ in range(jobs + 2)]
        self.templates = [
            self._build_job_template(job, rng.sample(range(max(job - 200, 0), job + 2), 2))
            for job in range(jobs)
        ]
        self._started = None

    def __call__(self, now=None):
        now = now or time.time()
        if started := self._started:
            self._started = None
            return render_event(started[0], b"COMPLETE", started[1], now)
        template, run = self._started = self._rng.choice(self.templates), generate_run_id(self._rng, now)
        return render_event(template, b"START", run, now)

    def _build_job_template(self, job, inputs):
        def make_dataset(index):
            return {
                "namespace": "postgres://warehouse:5432",
                "name": f"dwh.{_WORDS[index % 10]}.table_{index}",
            }

        def make_dataset_with_schema(index):
            columns = self._columns[index]
            return make_dataset(index) | (
                {"facets": {"schema": make_facet(fields=columns)}} if columns else {}
            )

        sources = {
            column["name"]: [make_dataset(inputs[n % 2]) | {"field": self._columns[inputs[n % 2]][n]["name"]}]
            for n, column in enumerate(self._columns[job + 2])
        }
        job_name = {"namespace": "scheduler", "name": f"dag_{job // 20}.task_{job}"}
        return _build_template(
            job_name,
            [*map(make_dataset_with_schema, inputs if sources else [])],
            make_dataset_with_schema(job + 2),
            sources,
        )


class LayeredWorkload:
    """Domains of 640 jobs in ten layers. A job reads nine tables of the layer before, and writes one."""

    LAYER_SIZE, DOMAIN_SIZE = 64, 640

    def __init__(self):
        self.rng = random.Random(1)
        self._templates = {}
        self.run_ids = []

    def get_job(self, index):
        return {"namespace": f"team{index // self.DOMAIN_SIZE}", "name": f"build_{index}"}

    def get_table(self, index):
        return {"namespace": f"postgres-{index // self.DOMAIN_SIZE}", "name": f"dwh.public.table_{index}"}

    def pick_middle_job(self, job_count):
        """Return the index of a random job with several layers upstream and downstream."""
        domain = self.rng.randrange(job_count // self.DOMAIN_SIZE)
        return domain * self.DOMAIN_SIZE + 4 * self.LAYER_SIZE + self.rng.randrange(self.LAYER_SIZE)

    def generate_events(self, jobs, runs_per_job):
        """Yield two events for each run. Run ids are UUIDv4, and 2 % of runs fail."""
        rng = self.rng
        for _, index in itertools.product(range(runs_per_job), jobs):
            run, template = str(uuid.UUID(int=rng.getrandbits(128), version=4)), self.get_template(index)
            if rng.random() < 0.05:
                self.run_ids.append(run)
            for event_type in (b"START", b"FAIL" if rng.random() < 0.02 else b"COMPLETE"):
                yield render_event(template, event_type, run.encode(), time.time())

    def get_inputs(self, index):
        layer_start = index - index % self.LAYER_SIZE
        first = layer_start - self.LAYER_SIZE if index % self.DOMAIN_SIZE >= self.LAYER_SIZE else layer_start
        return [
            self.get_table(n) for n in random.Random(index).sample(range(first, first + self.LAYER_SIZE), 9)
        ]

    def get_template(self, index):
        if index not in self._templates:
            inputs, names = self.get_inputs(index), ["id", *_WORDS]
            sources = {name: [inputs[n % 9] | {"field": name}] for n, name in enumerate(names)}
            sources["id"].append(inputs[1] | {"field": "id"})
            columns = [
                {
                    "name": name,
                    "type": "BIGINT",
                    "description": f"The {name}, as {inputs[n % 9]['name']} has it.",
                }
                for n, name in enumerate(names)
            ]
            output = self.get_table(index) | {"facets": {"schema": make_facet(fields=columns)}}
            self._templates[index] = _build_template(self.get_job(index), inputs, output, sources)
        return self._templates[index]


def make_warehouse_events(count, **details):
    workload = WarehouseWorkload(**details)
    return [workload() for _ in range(count)]


def make_unshared_events(count):
    """Return events that share no run, job or dataset."""
    templates, rng = WarehouseWorkload().templates, random.Random(1)
    unique_templates = (
        re.sub(rb"(table|task)_", rb"\1_%d_" % index, templates[index % len(templates)])
        for index in range(count)
    )
    return [
        render_event(template, b"COMPLETE", generate_run_id(rng, now := time.time()), now)
        for template in unique_templates
    ]


def make_corpus_events(count):
    """Repeat the corpus's valid RunEvents with new run ids. Return None if THALWEG_CORPUS is unset."""
    if not os.environ.get("THALWEG_CORPUS"):
        return None
    parsed = (json.loads(line) for _, _, line in read_corpus_lines())
    valid = {
        json.dumps(e, separators=(",", ":"), sort_keys=True): 0
        for e in parsed
        if e.get("run") and parse_event(e)[0]
    }
    pieces, rng, events = [_RUN_ID.split(text.encode()) for text in valid], random.Random(1), []
    while len(events) < count:
        new_run_ids = {old: generate_run_id(rng, time.time()) for parts in pieces for old in parts[1::2]}
        events += [b"".join(new_run_ids[p] if n % 2 else p for n, p in enumerate(parts)) for parts in pieces]
    return events[:count]


def make_lab_events(count):
    rng = random.Random(1)

    def make_transfer(index):
        well, channel = (
            f"plate:{rng.choice('ABCDEFGH')}{rng.randint(1, 12)}",
            f"channel:{index // 2 % 8}",
        )
        operation, source, target = ("dispense", channel, well) if index % 2 else ("aspirate", well, channel)
        entities = {"inputs": {"entity_id": source}, "outputs": {"entity_id": target}}
        return make_lab_event(operation=operation, **entities, extras={"volume_ul": 20, "step": index})

    return [json.dumps(make_transfer(index)).encode() for index in range(count)]
