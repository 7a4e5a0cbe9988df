"""The requests and observations of the clients of one workspace."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest


class Attempt(NamedTuple):
    deduplication_key: bytes  # The Idempotency-Key, or the digest if there is none.
    digest: bytes
    tags: tuple[int, ...]  # One per event. Equal OpenLineage events have equal tags.
    status: int | None = None  # None if the outcome is unknown.
    duplicate: bool | None = None
    delivery_id: str | None = None


class ReaderHistory:
    """The events that one reader received, in order of arrival."""

    def __init__(self):
        self.sequences, self.fingerprints, self.tags = array("Q"), array("Q"), array("Q")
        self.count_mismatches = []  # `(received_count, totalCount)` of each last page on which they differ.
        self.last_sequence = 0

    def add(self, encoded_event):
        event = msgspec.json.decode(encoded_event)
        self.sequences.append(int(event["sequence"]))
        self.fingerprints.append(xxh3_64_intdigest(encoded_event))
        self.tags.append(event["extras"]["tag"])
        self.last_sequence = max(self.last_sequence, self.sequences[-1])


@dataclass
class History:
    attempts: list[Attempt] = field(default_factory=list)
    pager: ReaderHistory = field(default_factory=ReaderHistory)
    subscriber: ReaderHistory = field(
        default_factory=ReaderHistory
    )  # Alternates between pages and the stream.
    consumer: ReaderHistory = field(default_factory=ReaderHistory)
    # Recorded after every delivery is projected:
    final: ReaderHistory = field(default_factory=ReaderHistory)
    logged_digests: set[bytes] = field(default_factory=set)  # The digests of the bodies in Kafka.
    counts_by_source: dict[str, int] = field(default_factory=dict)
