"""G1 to G5 when processes are killed and derived data is deleted."""

import json
import shutil
import signal
from contextlib import ExitStack

import psutil
import pytest
from confluent_kafka.admin import AdminClient, NewPartitions

from tests.support.api_client import BATCH_PATH, DELIVERIES_PATH, EVENTS_PATH, get_error
from tests.support.factories import make_run_event
from tests.support.kafka import produce_records
from tests.support.processes import has_exited
from tests.support.waiting import wait_until
from tests.support.writers import assert_each_once, wait_until_projected, write_continuously
from thalweg_infra.kafka.config import get_client_config


def test_killing_all_processes_preserves_acknowledged_events_and_sequences(dedicated_stack):
    api = dedicated_stack.create_workspace()
    with write_continuously(api) as acknowledged:
        wait_until(lambda: api.read(EVENTS_PATH)["pagination"]["totalCount"] > 300)
        events_before_kill, acknowledged_count = api.fetch_all_pages(_take=1000), len(acknowledged)
        # Leave some deliveries acknowledged but not projected.
        dedicated_stack.get_child("projector").suspend()
        wait_until(lambda: len(acknowledged) > acknowledged_count + 50)
        processes = [psutil.Process(dedicated_stack.up.popen.pid), *dedicated_stack.list_processes()]
        for process in processes:
            process.suspend()
        for process in processes:
            process.kill()
    dedicated_stack.up.popen.wait()

    dedicated_stack.start()

    wait_until_projected(api)
    events = api.fetch_all_pages(_take=1000)
    assert_each_once(events, acknowledged)
    assert events[: len(events_before_kill)] == events_before_kill
    for body, path, delivery_id in acknowledged:
        receipt = api.send_body(body, path).json()
        assert (receipt["delivery_id"], receipt["duplicate"]) == (delivery_id, True)
    wait_until_projected(api)
    assert api.fetch_all_pages(_take=1000) == events


@pytest.mark.parametrize("child_name", ["projector", "clickhouse", "kafka"])
def test_killed_child_restarts_and_open_stream_misses_no_event(stack, api, child_name):
    with api.subscribe() as subscription:
        with write_continuously(api) as acknowledged:
            wait_until(lambda: len(acknowledged) > 100)
            process = stack.get_child(child_name)
            process.kill()
            wait_until(lambda: has_exited(process))
            wait_until_projected(api)
        wait_until_projected(api)
        events = api.fetch_all_pages(_take=1000)
        assert subscription.read_events(len(events)) == events
    assert_each_once(events, acknowledged)


def test_bound_topic_is_ingested_once_and_in_order_after_projector_kill(stack, api):
    events = [make_run_event() for _ in range(6_000)]
    stack.run_cli("topic", "bind", "killed", "--workspace", api.workspace)
    produce_records(stack.settings, "killed", map(json.dumps, events[:4_000]))
    wait_until(lambda: api.count(DELIVERIES_PATH))
    stack.get_child("projector").kill()
    produce_records(stack.settings, "killed", map(json.dumps, events[4_000:]))

    wait_until(lambda: api.count() >= len(events), 90)
    assert [event["runId"] for event in api.fetch_all_pages(_take=1000)] == [
        event["run"]["runId"] for event in events
    ]
    assert api.count(DELIVERIES_PATH) == len(events)
    stack.run_cli("topic", "unbind", "killed")


def wait_for_more_requests(acknowledged_by_client, request_count):
    """Wait until each list in `acknowledged_by_client` has grown by `request_count`."""
    targets = [(acknowledged, len(acknowledged) + request_count) for acknowledged in acknowledged_by_client]
    wait_until(lambda: all(len(acknowledged) >= target for acknowledged, target in targets), 60)


def test_rebalance_delivers_each_event_once(stack):
    clients = [stack.create_workspace() for _ in range(4)]  # One per partition.
    with ExitStack() as writers:
        acknowledged_by_client = [writers.enter_context(write_continuously(api, 1, 0.02)) for api in clients]
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            projector = stack.start_server("projector")
            for api in clients:
                wait_until_projected(api)
            wait_for_more_requests(acknowledged_by_client, 40)
            projector.stop(signal_number)
            for api in clients:
                wait_until_projected(api)
    for api, acknowledged in zip(clients, acknowledged_by_client, strict=True):
        wait_until_projected(api)
        assert_each_once(api.fetch_all_pages(_take=1000), acknowledged)


def test_partition_added_after_projector_restart_is_assigned(stack, api):
    projector = stack.get_child("projector")
    projector.kill()
    wait_until(lambda: has_exited(projector))
    wait_until_projected(api)
    admin_client = AdminClient(get_client_config(stack.settings))
    new_partition = stack.settings.kafka_partitions
    new_partitions = [
        NewPartitions(topic, new_partition + 1) for topic in ("thalweg.deliveries", "thalweg.events")
    ]
    for future in admin_client.create_partitions(new_partitions).values():
        future.result()

    new_api = wait_until(
        lambda: stack.get_partition(client := stack.create_workspace()) == new_partition and client
    )
    wait_until_projected(new_api)
    assert new_api.count(DELIVERIES_PATH, state="rejected") == 1


@pytest.mark.parametrize(
    "deleted_directories", [["ledgers"], ["clickhouse"], ["ledgers", "clickhouse"]], ids="+".join
)
def test_deleted_derived_data_is_rebuilt_identically_from_log(stack, api, deleted_directories):
    event = make_run_event()
    first_status = api.deliver([event, {}, make_run_event()], BATCH_PATH, key="key")
    api.deliver([event], BATCH_PATH)
    expected = api.fetch_all_pages(), api.fetch_all_pages(DELIVERIES_PATH)
    stack.up.stop()
    for name in deleted_directories:
        shutil.rmtree(stack.data_dir / name)

    stack.start()

    wait_until(lambda: (api.fetch_all_pages(), api.fetch_all_pages(DELIVERIES_PATH)) == expected)
    assert get_error(api.send_body([], BATCH_PATH, key="key")) == (409, "lineage_idempotency_conflict")
    repeated_status = api.deliver(event)
    assert repeated_status["duplicate_item_count"] == 1
    assert repeated_status["sequences"] == first_status["sequences"][:1]
