"""Converting file entries to ingest requests."""

from hashlib import sha256
from typing import NamedTuple

import msgspec

from thalweg_cli.importers.entries import TOO_LARGE_MESSAGE, Entry, UnreadableEntry
from thalweg_cli.importers.occurrences import OccurrenceCounter
from thalweg_schemas import lossless_json
from thalweg_schemas.ids import is_uuid
from thalweg_schemas.limits import MAX_BODY_BYTES
from thalweg_schemas.records.event import ASSIGNED_FIELDS, reconstruct_original_event

_ABSENT = msgspec.Raw()
_JSON_HEADERS = {"Content-Type": "application/json"}


class Request(NamedTuple):
    method: str
    path: str
    body: bytes
    headers: dict[str, str]


class _DiscriminatorFields(msgspec.Struct, gc=False, rename="camel"):
    """The top-level fields that determine the kind of an entry."""

    event_time: msgspec.Raw = _ABSENT
    event: msgspec.Raw = _ABSENT
    operation: msgspec.Raw = _ABSENT
    snapshot: msgspec.Raw = _ABSENT
    run_id: object = None
    id: object = None
    delivery_id: object = None


_decode_discriminator_fields = msgspec.json.Decoder(_DiscriminatorFields).decode


def create_batch_request(events: list[bytes]) -> Request:
    headers = {"Content-Type": "application/x-ndjson"}
    return Request("POST", "/api/v1/lineage/batch", b"\n".join(events), headers)


def create_lab_request(
    run_id: str, body: bytes, occurrence: int = 0, content: bytes | None = None
) -> Request:
    """Return a request whose idempotency key is derived from `occurrence` and `content`, or else `body`."""
    headers = _JSON_HEADERS | {
        "Idempotency-Key": sha256(b"%d %s" % (occurrence, content or body)).hexdigest()
    }
    return Request("POST", f"/v1/runs/{run_id}/lineage/events", body, headers)


def create_snapshot_request(run_id: str, body: bytes) -> Request:
    return Request("PUT", f"/v1/runs/{run_id}/lineage/workspace", body, _JSON_HEADERS)


def classify_entry(
    entry: Entry, default_run_id: str | None, occurrences: OccurrenceCounter
) -> bytes | Request | UnreadableEntry:
    """Return an OpenLineage event as bytes to batch, and a lab event or a snapshot as a Request."""
    line, text = entry
    if len(text) > MAX_BODY_BYTES:
        return UnreadableEntry(line, TOO_LARGE_MESSAGE)
    try:
        fields = _decode_discriminator_fields(text)
        if fields.event_time:
            return text
        if fields.event:  # a row of Marquez's table, as JSON
            event = bytes(fields.event)
            return msgspec.json.decode(event).encode().replace(b"\n", b" ") if event[:1] == b'"' else event
        if fields.operation and (original := reconstruct_original_event(text)):
            return original
    except ValueError, RecursionError, msgspec.DecodeError:
        return text  # the server reports the more precise error
    if not (fields.operation or fields.snapshot):
        return text

    run_id = fields.run_id or default_run_id
    if not (isinstance(run_id, str) and is_uuid(run_id)):
        return UnreadableEntry(line, "A lab event or a snapshot needs a UUID as its `runId`, or `--run`.")
    if not fields.operation:
        return create_snapshot_request(run_id, bytes(fields.snapshot))
    # Lab events are not deduplicated by content, so each needs an idempotency key for safe retries.
    content = _canonicalize_json(text)
    occurrence = 0 if fields.id else occurrences.add(sha256(content).digest())
    request = create_lab_request(run_id, text, occurrence, content)
    if fields.delivery_id is None:
        return request
    served_fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    original_fields = {name: value for name, value in served_fields.items() if name not in ASSIGNED_FIELDS}
    return request._replace(body=msgspec.json.encode(original_fields))


def _canonicalize_json(text: bytes) -> bytes:
    """Return the same bytes for any white space, key order, escapes and spelling of numbers."""
    try:
        return lossless_json.encode_canonical(lossless_json.decode(text))
    except ValueError, ArithmeticError, RecursionError, msgspec.DecodeError:
        return text  # the server rejects it, with the cause
