"""A delivery: one request, stored as one record of the `deliveries` topic."""

import os
from collections.abc import Iterable
from hashlib import sha256
from typing import Literal, NamedTuple

import msgspec

from thalweg_schemas.ids import KeyPart, derive_uuid
from thalweg_schemas.limits import MAX_EVENT_BYTES
from thalweg_schemas.records.format_versions import (
    FORMAT_HEADER,
    UnknownFormatError,
    require_supported_version,
)
from thalweg_schemas.timestamps import get_current_time_ms

DELIVERY_FORMAT_VERSION = 2  # of the headers. Version 2 added `deduplication_id` and `rules`.
# Of validation and masking. Raise it for any change to a validation result or to an event's content,
# and keep the earlier rules for the deliveries that carry an earlier version.
RULES_VERSION = 2

ENVELOPE_HEADER = "envelope"
_FORMAT_VALUE = b"%d" % DELIVERY_FORMAT_VERSION

DeliveryKind = Literal["event", "batch", "lab", "snapshot"]
Framing = Literal["single", "array", "lines"]


class BodyMetadata(NamedTuple):
    framing: Framing
    item_count: int
    failures: dict[int, str]  # item index -> error message, for items that are not JSON objects


class DeduplicationScope(NamedTuple):
    """Two requests can be duplicates only if all these fields are equal."""

    workspace: str
    kind: DeliveryKind
    run_id: str | None
    connector: str | None
    provider: str | None

    def derive_id_from_key(self, *key: KeyPart) -> str:
        return derive_uuid("delivery", *self, "key", *key)

    def derive_id_from_digest(self, digest: bytes) -> str:
        return derive_uuid("delivery", *self, "digest", digest)


class DeliveryRules(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The rules that were in force when a delivery was received, which every replay applies again."""

    version: int = RULES_VERSION
    masking_revision: int = 0  # of the workspace's own masking rules
    max_event_bytes: int = MAX_EVENT_BYTES  # lower if the `events` topic caps its records


class Envelope(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """All inputs of a delivery's projection except its body. Encoded by position: only append fields."""

    workspace: str
    kind: DeliveryKind
    run_id: str | None
    connector: str | None
    provider: str | None
    id: str
    has_idempotency_key: bool  # the deduplication id does not come from the digest
    digest: bytes
    received_ms: int
    lenient: bool
    framing: Framing
    item_count: int
    invalid_item_count: int
    resubmission_of: str | None
    source: str | None  # the topic, partition and offset of a record that a producer wrote to Kafka
    # The defaults describe a record of version 1, whose `id` is also its deduplication id.
    deduplication_id: str = ""
    rules: DeliveryRules = DeliveryRules(version=1)

    @property
    def scope(self) -> DeduplicationScope:
        return DeduplicationScope(self.workspace, self.kind, self.run_id, self.connector, self.provider)


def create_envelope(
    scope: DeduplicationScope,
    body: bytes,
    metadata: BodyMetadata,
    lenient: bool,
    rules: DeliveryRules,
    key: tuple[KeyPart, ...] | None = None,
    *,
    resubmission_of: str | None = None,
    source: str | None = None,
) -> Envelope:
    """Return the envelope of a new delivery.

    Its `id` is random. Viewers see it, and could use an id derived from `body` to test guesses of a
    masked credential.
    """
    digest = sha256(body).digest()
    deduplication_id = scope.derive_id_from_digest(digest) if key is None else scope.derive_id_from_key(*key)
    return Envelope(
        *scope,
        derive_uuid(os.urandom(16)),
        key is not None,
        digest,
        get_current_time_ms(),
        lenient,
        metadata.framing,
        metadata.item_count,
        len(metadata.failures),
        resubmission_of,
        source,
        deduplication_id,
        rules,
    )


pack_envelope = msgspec.msgpack.Encoder().encode
unpack_envelope = msgspec.msgpack.Decoder(Envelope).decode


def parse_envelope(headers: dict[str, bytes]) -> Envelope | None:
    """Return the envelope in `headers`, or None for a record that Thalweg did not write.

    Raises UnknownFormatError if the record needs a later format or rules version.
    """
    if FORMAT_HEADER not in headers or ENVELOPE_HEADER not in headers:
        return None
    if headers[FORMAT_HEADER] != _FORMAT_VALUE:
        require_supported_version("delivery format", headers[FORMAT_HEADER], DELIVERY_FORMAT_VERSION)
    try:
        envelope = unpack_envelope(headers[ENVELOPE_HEADER])
    except msgspec.DecodeError:
        return None
    if envelope.rules.version > RULES_VERSION:
        raise UnknownFormatError(
            f"Delivery {envelope.id} needs rules version {envelope.rules.version}, and this release "
            f"supports versions 1 to {RULES_VERSION}: upgrade Thalweg."
        )
    return envelope


def to_headers(envelope: Envelope) -> Iterable[tuple[str, bytes]]:
    return (FORMAT_HEADER, _FORMAT_VALUE), (ENVELOPE_HEADER, pack_envelope(envelope))
