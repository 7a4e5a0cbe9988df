"""Rows of the event, snapshot, delivery and watermark tables. Field names are column names."""

from typing import Literal, NamedTuple

from thalweg_schemas.records.delivery import DeliveryKind, Framing

DeliveryState = Literal["accepted", "projected", "partial", "rejected"]


class EventRow(NamedTuple):
    workspace: str
    position: int  # 1, 2, 3... in the workspace. Unlike the sequence it has no gaps, so a page is a range.
    sequence: int
    previous_sequence: int
    kind: str  # run, job, dataset or lab
    run_id: str
    type: str
    operation: str
    time_us: int
    connector: str
    provider: str
    content_key: bytes  # empty for lab events, which are never deduplicated by content
    body: bytes  # the served JSON, on one line


class SnapshotRow(NamedTuple):
    workspace: str
    run_id: str
    sequence: int
    snapshot: bytes
    labware: bytes
    barcodes: list[str]


class DeliveryRow(NamedTuple):
    """The fields of Envelope in their order, without `rules`, then the log offset, then the outcome."""

    workspace: str
    kind: DeliveryKind
    run_id: str | None
    connector: str | None
    provider: str | None
    id: str
    keyed: bool  # Envelope.has_idempotency_key
    digest: bytes
    received_ms: int
    lenient: bool
    framing: Framing
    item_count: int
    invalid_item_count: int
    resubmission_of: str | None
    source: str | None
    deduplication_id: str
    log_offset: int
    state: DeliveryState
    duplicate_item_count: int
    rejected_item_count: int
    sequences: list[int]
    errors: bytes  # a JSON array of ValidationIssue, as is `warnings`
    warnings: bytes
    has_masked_values: bool


STORED_ENVELOPE_FIELDS = DeliveryRow._fields[: DeliveryRow._fields.index("log_offset")]


class Watermark(NamedTuple):
    """The position up to which a workspace is projected. Queries ignore rows beyond it."""

    workspace: str
    log_partition: int
    log_offset: int = -1
    last_sequence: int = 0
    event_count: int = 0
    generation: int = 0  # of the derived tables
    structure_until: int = 0  # no event after this position has added a node, an edge set or a link
