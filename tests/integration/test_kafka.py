"""Ingest from bound source topics, and consumption of the events topic."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from confluent_kafka import Producer
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState

from tests.support.api_client import DELIVERIES_PATH, get_edges
from tests.support.factories import (
    generate_id,
    get_lab_path,
    make_dataset,
    make_dataset_event,
    make_lab_event,
    make_run_event,
    to_original_event,
)
from tests.support.kafka import produce_records
from tests.support.waiting import wait_until
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.config import get_connection_properties
from thalweg_schemas.limits import MAX_BODY_BYTES
from thalweg_schemas.records.event import build_event_headers


@pytest.fixture
def topic(stack, api):
    """The name of a new source topic, bound to the workspace of `api`."""
    name = f"lineage-{generate_id()}"
    stack.run_cli("topic", "bind", name, "--workspace", api.workspace)
    yield name
    stack.run_cli("topic", "unbind", name, check=False)


def encode_events(*events):
    return [json.dumps(event).encode() for event in events]


def test_official_kafka_transport_events_build_graph(stack, api, topic):
    transport = {"type": "kafka", "topic": topic, "config": get_connection_properties(stack.settings)}
    client = OpenLineageClient(config={"transport": transport})
    for state in (RunState.START, RunState.COMPLETE):
        datasets = {"inputs": [InputDataset("db", "raw")], "outputs": [OutputDataset("db", "clean")]}
        run = Run("0198a3c2-7b1e-7c55-9d0a-3f6b2e8d4a10")
        client.emit(
            RunEvent(
                eventType=state, eventTime="2026-01-01T00:00:00Z", run=run, job=Job("n", "load"), **datasets
            )
        )
    client.close()

    wait_until(lambda: api.count() == 2)
    assert get_edges(api.get_graph("raw")) == {("raw", "load"), ("load", "clean")}
    assert [(run["state"], run["providerKeys"]) for run in api.fetch_all_pages("/v1/runs")] == [
        ("COMPLETE", [f"kafka:{topic}"])
    ]


def test_source_records_are_validated_like_http_requests(stack, api, topic):
    posted_event, valid_event, last_event = (make_run_event() for _ in range(3))
    legacy_event = make_run_event(without=["schemaURL"])
    api.deliver(posted_event)
    api.deliver(make_run_event(), provider_key=f"kafka:{topic}", connector_id="another")
    invalid_values = [b"\xffnot json", None, b"[1]", b'{"a":1,"a":2}', b" " * MAX_BODY_BYTES + b"{}  "]
    values = [
        *encode_events(posted_event, valid_event, valid_event, legacy_event),
        *invalid_values,
        *encode_events(last_event),
    ]
    produce_records(stack.settings, topic, values, **{"message.max.bytes": 2**24})

    wait_until(lambda: api.count() == 4)
    assert [to_original_event(event) for event in api.fetch_all_pages()][2:] == [valid_event, last_event]
    deliveries = api.fetch_all_pages(DELIVERIES_PATH)[::-1][2:]
    statuses = [api.read(f"{DELIVERIES_PATH}/{delivery['delivery_id']}") for delivery in deliveries]
    assert [
        (status["source"].rpartition(":")[2], status["state"], status["duplicate_item_count"])
        for status in statuses
    ] == [
        ("0", "projected", 1),
        ("1", "projected", 0),
        *((str(offset), "rejected", 0) for offset in range(3, 9)),
        ("9", "projected", 0),
    ]
    causes = ["lenient", "Not valid JSON", "empty", "not an array", "duplicate key", "8,388,608"]
    errors = [status["errors"][0] for status in statuses[2:-1]]
    assert [error["code"] for error in errors] == ["missing_schema_url", *["malformed_item"] * 5]
    for error, cause in zip(errors, causes, strict=True):
        assert cause in error["message"]
    assert api.get(f"{DELIVERIES_PATH}/{statuses[3]['delivery_id']}/raw").content == invalid_values[0]

    stack.run_cli("workspace", "update", api.workspace, "--lenient")
    resubmissions = [
        api.wait_for_delivery(api.post(f"{DELIVERIES_PATH}/{status['delivery_id']}/resubmit"))
        for status in statuses[2:4]
    ]
    assert [status["state"] for status in resubmissions] == ["projected", "rejected"]


def test_rebound_topic_resumes_from_committed_offset(stack, api, topic):
    first_event, second_event, other_client = make_run_event(), make_run_event(), stack.create_workspace()
    produce_records(stack.settings, topic, encode_events(first_event))
    wait_until(lambda: api.read("/api/v1/status")["topics"] == [{"topic": topic, "waiting_record_count": 0}])
    result = stack.run_cli("topic", "bind", topic, "--workspace", other_client.workspace, check=False)
    assert "unbind it first" in result.stderr
    stack.run_cli("topic", "unbind", topic)
    produce_records(stack.settings, topic, encode_events(second_event))

    stack.run_cli("topic", "bind", topic, "--workspace", other_client.workspace, "--provider", "flink")

    wait_until(other_client.count)
    assert [
        [to_original_event(event) for event in client.fetch_all_pages()] for client in (api, other_client)
    ] == [
        [first_event],
        [second_event],
    ]
    assert [topic, other_client.workspace, "-", "flink"] in map(
        str.split, stack.run_cli("topic", "list").stdout.splitlines()
    )


def test_bound_topic_delivers_only_committed_records_and_leaves_no_lag(stack, api, topic):
    settings, kafka_admin = stack.settings, KafkaAdmin(stack.settings)
    producer = Producer(get_connection_properties(settings) | {"transactional.id": topic})
    producer.init_transactions(60)
    first, aborted, uncommitted, non_transactional, last = (make_run_event() for _ in range(5))

    def write_in_transaction(event):
        producer.begin_transaction()
        producer.produce(topic, json.dumps(event), partition=0)
        assert producer.flush(30) == 0

    def wait_for_offset(offset):
        group_id = settings.get_source_topic_group(topic)
        wait_until(lambda: kafka_admin.fetch_committed_offsets(group_id, topic)[0] == offset)
        assert api.read("/api/v1/status")["topics"] == [{"topic": topic, "waiting_record_count": 0}]

    write_in_transaction(first)
    producer.commit_transaction(30)
    wait_for_offset(2)
    write_in_transaction(aborted)
    producer.abort_transaction(30)
    wait_for_offset(4)

    write_in_transaction(uncommitted)
    plain_producer = Producer(get_connection_properties(settings))
    plain_producer.produce(topic, json.dumps(non_transactional), partition=1)
    assert plain_producer.flush(30) == 0
    wait_until(lambda: api.count() >= 2)
    wait_until(lambda: api.read("/api/v1/status")["topics"][0]["waiting_record_count"] == 0)
    producer.abort_transaction(30)
    write_in_transaction(last)
    producer.commit_transaction(30)
    wait_for_offset(8)

    wait_until(lambda: api.count() >= 3)
    assert [to_original_event(event) for event in api.fetch_all_pages()] == [first, non_transactional, last]
    assert api.count(DELIVERIES_PATH) == 3


def test_internal_topic_cannot_be_bound(stack, api):
    result = stack.run_cli("topic", "bind", "thalweg.deliveries", "--workspace", api.workspace, check=False)
    assert "Thalweg's own" in result.stderr


def test_documented_consumer_handles_each_event_once_and_events_match_schema(stack, api, tmp_path):
    documentation = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text()
    (tmp_path / "audit.py").write_text(re.search(r"```python\n(.*?)```", documentation, re.DOTALL)[1])
    (tmp_path / "kafka.properties").write_text(stack.run_cli("connection", "kafka").stdout)

    def read_stored_events():
        with closing(sqlite3.connect(tmp_path / "audit.db", timeout=30)) as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
                return []
            query = "SELECT event FROM events WHERE workspace = ? ORDER BY rowid"
            return [json.loads(event) for (event,) in database.execute(query, [api.workspace])]

    def run_consumer():
        with subprocess.Popen([sys.executable, "audit.py", api.workspace], cwd=tmp_path) as consumer:
            try:
                wait_until(lambda: len(read_stored_events()) >= api.count(), 60)
            finally:
                consumer.kill()

    api.deliver(make_run_event())
    api.deliver([make_lab_event(actor=None), make_lab_event()], get_lab_path(generate_id()))
    run_consumer()
    first_event, producer = api.fetch_all_pages()[0], Producer(get_connection_properties(stack.settings))
    partition = stack.get_partition(api)
    headers = build_event_headers(int(first_event["sequence"]), 0)
    producer.produce("thalweg.events", json.dumps(first_event), api.workspace, partition, headers=headers)
    assert producer.flush(10) == 0
    api.deliver(make_dataset_event(make_dataset("raw")))
    run_consumer()

    assert read_stored_events() == api.fetch_all_pages()
    schema = json.loads(files("thalweg_schemas").joinpath("json", "event.json").read_text())
    for event in read_stored_events():
        jsonschema.validate(event, schema, format_checker=jsonschema.FormatChecker())

    # Simulate a restore (`previous_sequence` is below the last handled sequence), and then a gap.
    handled_count, restored_sequence = api.count(), 10**15
    for headers in (
        build_event_headers(restored_sequence, int(first_event["sequence"])),
        build_event_headers(restored_sequence + 2, restored_sequence + 1),
    ):
        producer.produce("thalweg.events", json.dumps(first_event), api.workspace, partition, headers=headers)
    assert producer.flush(10) == 0
    command = [sys.executable, "audit.py", api.workspace]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert f"--since {restored_sequence}" in result.stderr
    assert len(read_stored_events()) == handled_count + 1
