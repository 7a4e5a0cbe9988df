"""The projector recovers from a crash between any two steps of its commit."""

import asyncio
import json
import signal
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.support.api_client import EVENTS_PATH
from tests.support.factories import generate_id, get_lab_path, make_lab_event
from tests.support.parsing import make_envelope
from tests.support.waiting import wait_until
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.migrator import prepare_database
from thalweg_infra.control_plane.client import open_control_plane
from thalweg_infra.deduplication.index import DeduplicationIndex
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.config import get_connection_properties
from thalweg_infra.kafka.producer import OrderedProducer
from thalweg_infra.kafka.topics import prepare_topics
from thalweg_schemas.records.delivery import to_headers
from thalweg_schemas.timestamps import get_current_time_ms
from thalweg_streams.projector.core import Projector
from thalweg_streams.projector.progress_monitor import ProgressMonitor


def reject_inserts(stack, table, workspace):
    stack.run_sql(f"ALTER TABLE {table} ADD CONSTRAINT reject_workspace CHECK workspace != '{workspace}'")


def allow_inserts(stack, table):
    stack.run_sql(f"ALTER TABLE {table} DROP CONSTRAINT reject_workspace")


@pytest.mark.parametrize("table", ["event_filters", "delivery_log", "run_index", "watermarks"])
def test_failed_commit_is_invisible_and_replayed_rows_appear_once(stack, api, table):
    path = get_lab_path(generate_id())
    api.deliver(make_lab_event(), path)
    stack.run_sql("SYSTEM STOP MERGES")
    reject_inserts(stack, table, api.workspace)
    with api.subscribe(since="0") as subscription:
        receipt = api.send_body([make_lab_event()] * 2, path)
        written_table = "delivery_log" if table == "event_filters" else "event_log"
        count_sql = f"SELECT count() FROM {written_table} WHERE workspace = '{api.workspace}'"
        wait_until(lambda: int(stack.run_sql(count_sql)) > 1)
        assert len(api.fetch_all_pages()) == len(api.fetch_all_pages(path)) == 1
        assert api.read(f"/api/v1/deliveries/{receipt.json()['delivery_id']}")["state"] == "accepted"

        stack.get_child("projector").send_signal(signal.SIGKILL)
        allow_inserts(stack, table)
        api.wait_for_delivery(receipt)
        api.deliver(make_lab_event(operation="last"), path)
        streamed_events = subscription.read_events(4)

    assert (
        streamed_events
        == api.fetch_all_pages()
        == api.fetch_all_pages(path)
        == api.fetch_all_pages(_take=1, type="lineage")
    )
    assert [
        api.read(list_path)["pagination"]["totalCount"]
        for list_path in (EVENTS_PATH, path, "/api/v1/deliveries")
    ] == [4, 4, 3]
    assert len(api.fetch_all_pages("/api/v1/deliveries")) == 3
    assert [run["eventCount"] for run in api.fetch_all_pages("/v1/runs")] == [4]
    assert [len(stack.query_view(api, view, "1")) for view in ("events", "deliveries", "runs")] == [4, 3, 1]
    stack.run_sql("SYSTEM START MERGES")


def test_records_not_at_next_offset_are_ignored(stack, tmp_path):
    """After a rebalance, a fetch can start at the committed offset or at any other offset."""
    settings = stack.settings.replace(clickhouse_database="out_of_order", kafka_prefix="out-of-order")
    log_id = prepare_topics(KafkaAdmin(settings), settings)
    body = json.dumps(make_lab_event()).encode()
    log = [
        SimpleNamespace(
            offset=offset,
            value=body,
            headers=to_headers(
                make_envelope(
                    kind="lab", run_id=generate_id(), id=generate_id(), received_ms=get_current_time_ms()
                )
            ),
        )
        for offset in range(5)
    ]

    async def process_batches(batches):
        async with ClickHouse(settings, timeout=60) as clickhouse, open_control_plane(settings) as control:
            await control.create_workspace("w")
            await prepare_database(clickhouse, settings, log_id)
            with closing(DeduplicationIndex(tmp_path, log_id)) as deduplication_index:
                producer = OrderedProducer(settings, settings.events_topic)
                projector = Projector(
                    clickhouse, deduplication_index, producer, control, ProgressMonitor(dict, lambda *_: None)
                )
                await projector.resume_partitions({0: 0})
                row_counts = []
                for partition, records in batches:
                    await projector.process_batch({partition: records})
                    await projector.flush()
                    row_counts.append(await clickhouse.query_scalar("SELECT count() FROM event_log"))
                return row_counts

    batches = [(0, log[:2]), (0, log[1:3]), (0, log[1:3]), (1, log[:2]), (0, log[3:]), (0, log[2:])]
    assert asyncio.run(process_batches(batches)) == [2, 2, 2, 2, 2, 5]


def test_stored_unpublished_events_are_published_after_crash(stack, api):
    path = get_lab_path(generate_id())
    event_count_sql = f"SELECT max(event_count) FROM watermarks WHERE workspace = '{api.workspace}'"
    api.deliver(make_lab_event(), path)
    reject_inserts(stack, "watermarks", api.workspace)
    api.send_body([make_lab_event()] * 2, path)
    position_count_sql = f"SELECT uniqExact(position) FROM event_log WHERE workspace = '{api.workspace}'"
    wait_until(lambda: stack.run_sql(position_count_sql) == "3")

    # Simulate a crash immediately after the watermark insert.
    projector = stack.get_child("projector")
    projector.suspend()
    allow_inserts(stack, "watermarks")
    stack.run_sql(
        f"""INSERT INTO watermarks (workspace, log_partition, log_offset, last_sequence, event_count)
            SELECT workspace, log_partition, log_offset + 1, (log_offset + 1) * 10000 + 2, 3
            FROM watermarks WHERE workspace = '{api.workspace}' LIMIT 1""",
    )
    assert stack.run_sql(event_count_sql) == "3"
    projector.kill()

    partition = int(
        stack.run_sql(f"SELECT any(log_partition) FROM watermarks WHERE workspace = '{api.workspace}'")
    )
    consumer = Consumer(get_connection_properties(stack.settings) | {"group.id": generate_id()})
    published_sequences = []
    consumer.assign([TopicPartition("thalweg.events", partition, 0)])
    while len(set(published_sequences)) < 3:
        message = consumer.poll(30)
        if message.key() == api.workspace.encode():
            published_sequences.append(dict(message.headers())["sequence"].decode())
    consumer.close()
    assert list(dict.fromkeys(published_sequences)) == [event["sequence"] for event in api.fetch_all_pages()]
