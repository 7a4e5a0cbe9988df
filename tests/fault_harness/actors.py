"""Clients that use one workspace throughout the faults and record a history."""

import base64
import itertools
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from hashlib import sha256

import httpx
import msgspec
from confluent_kafka import Consumer, TopicPartition

from tests.fault_harness.history import Attempt, History
from tests.support.api_client import (
    BATCH_PATH,
    DELIVERIES_PATH,
    EVENTS_PATH,
    JSON_HEADERS,
    SINGLE_EVENT_PATH,
    STREAM_PATH,
    Client,
)
from tests.support.factories import get_lab_path, make_lab_event, make_run_event
from tests.support.waiting import wait_until
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.config import get_consumer_config
from thalweg_infra.kafka.offset_reader import read_records

_WRITER_COUNT = 2
_MAX_BATCH_EVENTS = 120
_MAX_CATCH_UP_SECONDS = 120
_PAGER_INTERVAL_SECONDS = 0.3
_RETRY_DELAY_SECONDS = 0.1


class _Page(msgspec.Struct):
    data: list[msgspec.Raw]
    pagination: dict


class Actors:
    def __init__(self, settings, workspace, token, ingest_urls, read_urls, seed, events_per_second):
        """Start the writers and readers. Together, the writers send at most `events_per_second`."""
        self.history, self.workspace, self.events_per_second = History(), workspace, events_per_second
        self.acknowledged_count = 0
        self._settings, self._seed = settings, f"{seed} {workspace.name}"
        self._ingest_clients = [Client(url, token) for url in ingest_urls]
        self._read_clients = [Client(url, token) for url in read_urls]
        self._writing, self._reading = threading.Event(), threading.Event()
        self._writing.set()
        self._reading.set()
        self._pool = ThreadPoolExecutor(2 * _WRITER_COUNT + 3)
        self._writers = [
            self._pool.submit(self._run_writer, writer_index) for writer_index in range(_WRITER_COUNT)
        ]
        self._readers = [
            self._pool.submit(reader)
            for reader in (self._run_pager, self._run_subscriber, self._run_consumer)
        ]

    def raise_if_failed(self):
        for actor in (*self._writers, *self._readers):
            if actor.done():
                actor.result()

    def stop_writing(self):
        self._writing.clear()

    def finish(self, count_view_events, timeout=180):
        """Stop writing, wait for the readers, and return the complete history. Call after the last fault."""
        history, rng = self.history, random.Random(self._seed)
        self.stop_writing()
        for writer in self._writers:
            writer.result(timeout)

        def is_backlog_empty():
            page = self._get_page(self._ingest_clients, rng, DELIVERIES_PATH, state="accepted", _take=1)
            return page and not page.data

        wait_until(is_backlog_empty, timeout)
        wait_until(lambda: self._read_remaining_pages(history.final, rng, 1_000), timeout)
        with suppress(AssertionError):  # The checker reports any reader that still lags.
            readers = history.pager, history.subscriber, history.consumer
            last_sequence = history.final.last_sequence
            wait_until(lambda: all(reader.last_sequence >= last_sequence for reader in readers), timeout / 4)
        self.close()
        self.raise_if_failed()
        history.counts_by_source["the view"] = count_view_events(self.workspace.name)
        topic, partition = self._settings.deliveries_topic, self.workspace.partition
        end_offset = KafkaAdmin(self._settings).fetch_end_offsets(topic)[partition]
        history.logged_digests = {
            sha256(record.value).digest()
            for record in read_records(self._settings, topic, partition, end_offset)
        }
        return history

    def close(self):
        self._writing.clear()
        self._reading.clear()
        self._pool.shutdown()
        for client in (*self._ingest_clients, *self._read_clients):
            client.close()

    def _run_writer(self, writer_index):
        rng = random.Random(f"{self._seed} {writer_index}")
        tags = itertools.count(writer_index, _WRITER_COUNT)
        acknowledged_requests, next_send_time = [], time.monotonic()
        while self._writing.is_set():
            request, concurrent_request = self._make_request(rng, tags, acknowledged_requests), None
            if (random_value := rng.random()) < 0.1:
                concurrent_request = request
            elif random_value < 0.2 and request[1] is not None:
                concurrent_request = (*request[:2], [self._make_tagged_event(rng, request[0], next(tags))])
            elif random_value < 0.25 and acknowledged_requests:
                request = rng.choice(acknowledged_requests)
            concurrent_future = concurrent_request and self._pool.submit(
                self._deliver, concurrent_request, random.Random(random_value)
            )
            if self._deliver(request, rng):
                acknowledged_requests = [
                    *rng.sample(acknowledged_requests, min(len(acknowledged_requests), 50)),
                    request,
                ]
            if concurrent_future:
                concurrent_future.result()
            next_send_time = (
                max(next_send_time, time.monotonic() - _MAX_CATCH_UP_SECONDS)
                + len(request[2]) * _WRITER_COUNT / self.events_per_second
            )
            time.sleep(max(next_send_time - time.monotonic(), 0))  # Rate limit.

    def _make_request(self, rng, tags, acknowledged_requests):
        """Return a random `(path, idempotency_key, events)`."""
        path = rng.choice([SINGLE_EVENT_PATH, BATCH_PATH, get_lab_path(_generate_uuid(rng))])
        event_count = 1 if path == SINGLE_EVENT_PATH else rng.randint(1, _MAX_BATCH_EVENTS)
        events = [self._make_tagged_event(rng, path, next(tags)) for _ in range(event_count)]
        if path == BATCH_PATH:  # Overlap with earlier requests.
            events += [
                sent_events[-1]
                for sent_path, _, sent_events in acknowledged_requests[:3]
                if sent_path in (SINGLE_EVENT_PATH, BATCH_PATH)
            ]
        return path, rng.choice([None, _generate_uuid(rng)]), events

    @staticmethod
    def _make_tagged_event(rng, path, tag):
        return (
            make_run_event(_generate_uuid(rng), tag=tag)
            if path in (SINGLE_EVENT_PATH, BATCH_PATH)
            else make_lab_event(extras={"tag": tag})
        )

    def _deliver(self, request, rng):
        """Retry `request` until it has a definite outcome, and return True if it was acknowledged.

        Like a real producer, this occasionally abandons a request whose outcome is unknown.
        """
        path, key, events = request
        body = msgspec.json.encode(events[0] if path == SINGLE_EVENT_PATH else events)
        tags = tuple(event["tag"] if "tag" in event else event["extras"]["tag"] for event in events)
        attempt = Attempt(key or sha256(body).digest(), sha256(body).digest(), tags)
        while self._reading.is_set():
            headers = JSON_HEADERS | ({"Idempotency-Key": key} if key else {})
            response = self._send_request(
                self._ingest_clients, rng, "POST", path, content=body, headers=headers
            )
            if response is None:
                self.history.attempts.append(attempt)
                if rng.random() < 0.02:
                    break
            elif response.status_code == 409:
                self.history.attempts.append(attempt._replace(status=409))
                break
            else:
                receipt = {name: response.json()[name] for name in ("duplicate", "delivery_id")}
                self.history.attempts.append(attempt._replace(status=response.status_code, **receipt))
                self.acknowledged_count += len(tags)
                return True
        return False

    def _run_pager(self):
        rng = random.Random(f"{self._seed} pager")
        while self._reading.is_set():
            if self._read_remaining_pages(self.history.pager, rng, rng.choice([7, 100, 1_000, 1_000])):
                time.sleep(_PAGER_INTERVAL_SECONDS)

    def _read_remaining_pages(self, reader_history, rng, page_size):
        """Read the pages after `reader_history.last_sequence`. Return True if the last page was reached."""
        cursor = base64.urlsafe_b64encode(b'{"id":"%d"}' % reader_history.last_sequence).decode()
        while page := self._get_page(self._read_clients, rng, EVENTS_PATH, _cursor=cursor, _take=page_size):
            for event in page.data:
                reader_history.add(bytes(event))
            if not (cursor := page.pagination["nextCursor"]):
                if page.pagination["totalCount"] != len(reader_history.sequences):
                    reader_history.count_mismatches.append(
                        (len(reader_history.sequences), page.pagination["totalCount"])
                    )
                return True
            page_size = min(page_size * 4, 1_000)
        return False

    def _run_subscriber(self):
        rng, reader_history = random.Random(f"{self._seed} subscriber"), self.history.subscriber
        while self._reading.is_set():
            if rng.random() < 0.3:
                self._read_remaining_pages(reader_history, rng, 1_000)
            resume_options = rng.choice(
                [
                    {"params": {"since": reader_history.last_sequence}},
                    {"headers": {"Last-Event-ID": str(reader_history.last_sequence)}},
                ]
            )
            deadline = time.monotonic() + rng.choice([0.5, 2, 30])
            with (
                suppress(httpx.TransportError),
                rng.choice(self._read_clients).stream(
                    "GET", STREAM_PATH, timeout=4, **resume_options
                ) as stream,
            ):
                assert stream.status_code in (200, 503)
                for line in stream.iter_lines():
                    if line.startswith("data: "):
                        reader_history.add(line[6:].encode())
                    if time.monotonic() > deadline or not self._reading.is_set():
                        break
            time.sleep(_RETRY_DELAY_SECONDS)

    def _run_consumer(self):
        with closing(Consumer(get_consumer_config(self._settings, "harness"))) as consumer:
            consumer.assign([TopicPartition(self._settings.events_topic, self.workspace.partition, 0)])
            while self._reading.is_set():
                for record in consumer.consume(1_000, 0.3):
                    if not record.error() and record.key() == self.workspace.name.encode():
                        self.history.consumer.add(record.value())

    def _get_page(self, clients, rng, path, **params):
        response = self._send_request(clients, rng, "GET", path, params=params)
        return response and msgspec.json.decode(response.content, type=_Page)

    @staticmethod
    def _send_request(clients, rng, method, path, **options):
        """Send a request through one of `clients`. Return None if the outcome is unknown."""
        with suppress(httpx.TransportError):
            response = rng.choice(clients).request(method, path, timeout=10, **options)
            if response.status_code != 503:
                assert response.status_code in (200, 202, 409), response.text
                return response
        time.sleep(_RETRY_DELAY_SECONDS)
        return None


def _generate_uuid(rng):
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))
