"""Fan-out of the `events` topic to this process's subscribers.

Broadcasting is only an optimization. After a sequence gap, or when a subscriber's buffer overflows, the
subscriber is marked as lagging and catches up from ClickHouse.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from thalweg_infra.clickhouse.tables.events import EventFilter
from thalweg_infra.kafka.records import Record
from thalweg_schemas.limits import MIB
from thalweg_schemas.records.event import PREVIOUS_SEQUENCE_HEADER, SEQUENCE_HEADER

_MAX_BUFFERED_BYTES = 8 * MIB
_MAX_CONCURRENT_CATCH_UPS = 4  # after a gap, all subscribers query ClickHouse at the same time
_UNKNOWN_SEQUENCE = -1

_FilterKey = tuple[str | None, str | None]  # (run_id, type); None matches any value
_PublishedEvent = tuple[int, int, bytes]  # (sequence, previous_sequence, body)


class _FilterFields(msgspec.Struct, rename="camel"):
    type: str
    run_id: str | None = None


_decode_filter_fields = msgspec.json.Decoder(_FilterFields).decode


def encode_frame(sequence: int, body: bytes) -> bytes:
    """Return the Server-Sent Events frame of one event."""
    return b"id: %d\ndata: %s\n\n" % (sequence, body)


class FrameBatch:
    """The frames of one Kafka fetch that match one filter. All subscribers with that filter share it."""

    def __init__(self, frames: list[tuple[int, bytes]]) -> None:
        self.first_sequence = frames[0][0]
        self.last_sequence = frames[-1][0]
        self.payload = b"".join([frame for _, frame in frames])
        self._frame_sizes = [(sequence, len(frame)) for sequence, frame in frames]

    def get_frames_after(self, sent_sequence: int) -> bytes:
        if sent_sequence < self.first_sequence:
            return self.payload
        return self.payload[sum(size for sequence, size in self._frame_sizes if sequence <= sent_sequence) :]


class Subscriber:
    """One stream's buffer. While `is_lagging` is true, batches are discarded."""

    def __init__(self, event_filter: EventFilter) -> None:
        self.event_filter = event_filter
        self.is_lagging = True
        self.wakeup = asyncio.Event()
        self._batches: list[FrameBatch] = []
        self._buffered_bytes = 0

    def enqueue_batch(self, batch: FrameBatch) -> None:
        if self.is_lagging:
            return
        self._batches.append(batch)
        self._buffered_bytes += len(batch.payload)
        if self._buffered_bytes > _MAX_BUFFERED_BYTES:
            self.mark_lagging()
        self.wakeup.set()

    def mark_lagging(self) -> None:
        """Discard the buffer and wake the stream, which then catches up from ClickHouse."""
        self.drain_batches()
        self.is_lagging = True
        self.wakeup.set()

    def drain_batches(self) -> list[FrameBatch]:
        batches, self._batches, self._buffered_bytes = self._batches, [], 0
        return batches


class Channel:
    """The subscribers of one workspace, and the last sequence that was published to them or skipped."""

    def __init__(self) -> None:
        self.last_sequence = _UNKNOWN_SEQUENCE
        self.subscribers_by_filter: dict[_FilterKey, set[Subscriber]] = {}

    def iter_subscribers(self) -> Iterator[Subscriber]:
        for subscribers in self.subscribers_by_filter.values():
            yield from subscribers

    def initialize_sequence(self, sequence: int) -> None:
        """Skip to `sequence`, unless the channel already has a sequence."""
        if self.last_sequence == _UNKNOWN_SEQUENCE:
            self.skip_to_sequence(sequence)

    def skip_to_sequence(self, sequence: int) -> None:
        """Mark all subscribers as lagging if `sequence` is new. It must not exceed the watermark."""
        if sequence > self.last_sequence:
            self.last_sequence = sequence
            for subscriber in self.iter_subscribers():
                subscriber.mark_lagging()

    def publish_events(self, events: list[_PublishedEvent]) -> None:
        """Enqueue one batch for each filter that matches any of `events`. Duplicates are dropped."""
        frames_by_filter: dict[_FilterKey, list[tuple[int, bytes]]] = {}
        for sequence, previous_sequence, body in events:
            if previous_sequence != self.last_sequence:
                self.skip_to_sequence(sequence)  # a gap; for a duplicate this has no effect
                continue
            self.last_sequence = sequence
            keys: set[_FilterKey] = {(None, None)}
            if self.subscribers_by_filter.keys() != keys:
                fields = _decode_filter_fields(body)
                keys |= {(fields.run_id, None), (None, fields.type), (fields.run_id, fields.type)}
            if subscribed_keys := keys & self.subscribers_by_filter.keys():
                frame = sequence, encode_frame(sequence, body)
                for key in subscribed_keys:
                    frames_by_filter.setdefault(key, []).append(frame)
        for key, frames in frames_by_filter.items():
            batch = FrameBatch(frames)
            for subscriber in self.subscribers_by_filter[key]:
                subscriber.enqueue_batch(batch)


class EventBroadcaster:
    """The `RecordHandler` of the `events` topic. It has a channel for each workspace with subscribers."""

    def __init__(self) -> None:
        self.channels: dict[str, Channel] = {}
        self.has_assignment = False
        self.is_closing = False
        self.catch_up_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_CATCH_UPS)

    @contextmanager
    def subscribe(self, event_filter: EventFilter) -> Iterator[tuple[Channel, Subscriber]]:
        """Register a subscriber for the duration of the context. It starts as lagging."""
        workspace, key = event_filter.workspace, (event_filter.run_id, event_filter.type)
        channel, subscriber = self.channels.setdefault(workspace, Channel()), Subscriber(event_filter)
        channel.subscribers_by_filter.setdefault(key, set()).add(subscriber)
        try:
            yield channel, subscriber
        finally:
            channel.subscribers_by_filter[key].remove(subscriber)
            if not channel.subscribers_by_filter[key]:
                del channel.subscribers_by_filter[key]
            if not channel.subscribers_by_filter:
                del self.channels[workspace]

    def iter_subscribers(self) -> Iterator[Subscriber]:
        for channel in self.channels.values():
            yield from channel.iter_subscribers()

    def has_subscribers(self) -> bool:
        return bool(self.channels)

    def accepts_key(self, key: bytes | None) -> bool:
        return key is not None and key.decode(errors="replace") in self.channels

    def handle_records(self, records: list[Record]) -> None:
        events_by_workspace: dict[bytes, list[_PublishedEvent]] = {}
        for _, _, key, body, headers in records:
            try:
                sequence, previous_sequence = (
                    int(headers[SEQUENCE_HEADER]),
                    int(headers[PREVIOUS_SEQUENCE_HEADER]),
                )
            except KeyError, TypeError, ValueError:
                continue  # a record from an external producer
            events_by_workspace.setdefault(key or b"", []).append((sequence, previous_sequence, body))
        for key, events in events_by_workspace.items():
            self.channels[key.decode()].publish_events(events)

    def on_assignment(self) -> None:
        self.has_assignment = True
        for subscriber in self.iter_subscribers():
            subscriber.mark_lagging()

    def notify_subscribers(self) -> None:
        """Wake every stream, so that it checks its authorization and `is_closing`."""
        for subscriber in self.iter_subscribers():
            subscriber.wakeup.set()

    def close(self) -> None:
        self.is_closing = True
        self.notify_subscribers()
