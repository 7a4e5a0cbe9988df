"""The server-sent event stream, read through httpx-sse."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.support.api_client import STREAM_PATH, get_error
from tests.support.factories import generate_id, get_lab_path, make_lab_event
from thalweg_infra.kafka.config import get_connection_properties
from thalweg_schemas.records.control import Membership, Revocation

RUN_ID = generate_id()
# Random delays vary the interleaving of writes and reconnects. No assertion waits on them.
MAX_WRITE_JITTER_SECONDS = 0.02
MAX_RECONNECT_JITTER_SECONDS = 0.05


def deliver_events(api, *numbers, run_id=RUN_ID, **changes):
    """Deliver one lab event for each of `numbers`, and return their sequences."""
    events = [make_lab_event(extras={"n": number}, **changes) for number in numbers]
    return api.deliver(events, get_lab_path(run_id))["sequences"]


def get_numbers(events):
    return [event["extras"]["n"] for event in events]


def test_stream_without_position_starts_after_latest_event(api):
    (latest_sequence,) = deliver_events(api, 0)
    with api.subscribe() as subscription:
        assert subscription.since == latest_sequence
        deliver_events(api, 1, 2)
        assert subscription.read_events(2) == api.fetch_all_pages()[1:]


@pytest.mark.parametrize("already_stored", [False, True])
def test_stream_filters_by_run_and_type(api, already_stored):
    def write_events():
        deliver_events(api, 0, run_id=generate_id())
        deliver_events(api, 1, type="audit")
        deliver_events(api, 2, run_id=generate_id(), type="audit")
        deliver_events(api, 3)

    if already_stored:
        write_events()
    with (
        api.subscribe(since="0", runId=RUN_ID) as by_run,
        api.subscribe(since="0", type="audit") as by_type,
        api.subscribe(since="0", runId=RUN_ID, type="lineage") as by_run_and_type,
    ):
        if not already_stored:
            write_events()
        assert get_numbers(by_run.read_events(2)) == [1, 3]
        assert get_numbers(by_type.read_events(2)) == [1, 2]
        assert get_numbers(by_run_and_type.read_events(1)) == [3]


def test_last_event_id_overrides_since_and_both_are_exclusive(api):
    sequences = deliver_events(api, 0, 1, 2, 3)
    with api.subscribe(since=sequences[0], runId=RUN_ID) as subscription:
        assert (subscription.since, get_numbers(subscription.read_events(3))) == (sequences[0], [1, 2, 3])
    with api.subscribe({"Last-Event-ID": sequences[2]}, since=sequences[0], runId=RUN_ID) as subscription:
        assert (subscription.since, get_numbers(subscription.read_events(1))) == (sequences[2], [3])
    response = api.get(STREAM_PATH, headers={"Last-Event-ID": "x"})
    assert get_error(response) == (400, "validation_error")
    assert "Last-Event-ID" in response.json()["detail"]["message"]


def test_stream_waits_for_position_beyond_latest_event(api):
    (latest_sequence,) = deliver_events(api, 0)
    future_sequence = int(latest_sequence) + 10_001  # The second item of the next delivery.
    with api.subscribe(since=str(future_sequence)) as subscription:
        deliver_events(api, 1, 2, 3)
        assert get_numbers(subscription.read_events(1)) == [3]


def test_keep_alive_comment_is_sent_immediately_without_frame(api):
    with api.stream("GET", STREAM_PATH) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        chunks = response.iter_raw()
        assert next(chunks) == b": keep-alive\n"
        (sequence,) = deliver_events(api, 0)
        assert next(chunks).startswith(b"id: %s\ndata: {" % sequence.encode())


def test_stream_excludes_events_of_other_workspaces(stack, api):
    other_clients = [stack.create_workspace() for _ in range(4)]  # One shares the partition of `api`.
    with api.subscribe(since="0") as subscription:
        for other_client in other_clients:
            deliver_events(other_client, 0)
        deliver_events(api, 1)
        assert get_numbers(subscription.read_events(1)) == [1]


@pytest.mark.parametrize("reason", ["expiry", "revocation", "removal"])
def test_stream_closes_when_access_ends(stack, api, reason):
    reader = stack.create_member(api.workspace, "viewer", lifetime_seconds=3 if reason == "expiry" else 3600)
    token_id = jwt.decode(reader.token, options={"verify_signature": False})["jti"]
    control_records = {
        "revocation": Revocation(token_id),
        "removal": Membership(api.workspace, reader.user, None),
    }
    with reader.subscribe() as subscription:
        start_time = time.monotonic()
        if reason in control_records:
            stack.with_control_plane(lambda control: control.write(control_records[reason]))
        assert list(subscription) == []
    assert time.monotonic() - start_time < 10  # The stream closed before the next keep-alive.


def test_stalled_subscriber_receives_every_event(api):
    with api.subscribe() as subscription:
        for start in range(0, 400, 50):
            deliver_events(api, *range(start, start + 50), actor="x" * 100_000)
        assert get_numbers(subscription.read_events(400)) == list(range(400))


def test_paging_then_streaming_with_reconnects_delivers_each_event_once(stack, api):
    replica = stack.start_server("read")
    readers = [api, stack.create_client(api.token, url=replica.url)]
    rng, stop_event = random.Random(6), threading.Event()

    def write_events(writer_index):
        sent_numbers, writer_rng, client = [], random.Random(writer_index), stack.create_client(api.token)
        while not stop_event.is_set() and len(sent_numbers) < 20_000:
            numbers = [f"{writer_index}.{len(sent_numbers) + n}" for n in range(writer_rng.randint(1, 5))]
            assert client.send_body(
                [make_lab_event(extras={"n": n}) for n in numbers], get_lab_path(RUN_ID)
            ).is_success
            sent_numbers += numbers
            time.sleep(writer_rng.random() * MAX_WRITE_JITTER_SECONDS)
        return sent_numbers

    def resume_stream(count):
        with rng.choice(readers).subscribe(
            {"Last-Event-ID": received_events[-1]["sequence"]}
        ) as subscription:
            received_events.extend(subscription.read_events(count))

    deliver_events(api, *range(-300, 0))
    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(write_events, writer_index) for writer_index in range(3)]
        try:
            received_events = api.fetch_all_pages(_take=100)
            for _ in range(40):
                resume_stream(rng.randint(1, 150))
                time.sleep(rng.random() * MAX_RECONNECT_JITTER_SECONDS)
        finally:
            stop_event.set()
    sent_numbers = [*range(-300, 0), *(number for future in futures for number in future.result()), "last"]
    deliver_events(api, "last")
    resume_stream(len(sent_numbers) - len(received_events))
    replica.stop()

    assert sorted(map(str, get_numbers(received_events))) == sorted(map(str, sent_numbers))
    assert received_events == api.fetch_all_pages(_take=1000)


def test_events_topic_has_same_json_and_chained_sequence_headers(stack, api):
    sequences = deliver_events(api, 0, 1) + deliver_events(api, 2)

    consumer, records = Consumer(get_connection_properties(stack.settings) | {"group.id": generate_id()}), []
    consumer.assign([TopicPartition("thalweg.events", stack.get_partition(api), 0)])
    while len(records) < 3:
        message = consumer.poll(20)
        if message.key() == api.workspace.encode():
            records.append(
                (json.loads(message.value()), {name: value.decode() for name, value in message.headers()})
            )
    consumer.close()

    assert [event for event, _ in records] == api.fetch_all_pages()
    assert [headers for _, headers in records] == [
        {"sequence": sequence, "previous_sequence": previous, "format": "1"}
        for sequence, previous in zip(sequences, ["0", *sequences], strict=False)
    ]
