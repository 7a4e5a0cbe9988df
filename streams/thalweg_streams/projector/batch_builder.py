"""Converts deliveries to rows. The rows depend only on the log, so a replay produces the same rows."""

import logging
from dataclasses import dataclass, field

import msgspec

from thalweg_infra.deduplication.index import DeduplicationStatus, IndexTransaction
from thalweg_schemas import lossless_json, request_body
from thalweg_schemas.ids import derive_event_id, get_log_position
from thalweg_schemas.labware import extract_barcodes
from thalweg_schemas.limits import MIB
from thalweg_schemas.records.delivery import Envelope
from thalweg_schemas.rows.events import DeliveryRow, DeliveryState, EventRow, SnapshotRow, Watermark
from thalweg_schemas.rows.graph import Generation
from thalweg_schemas.timestamps import format_ms
from thalweg_schemas.validation_issues import IssueCode, ValidationIssue
from thalweg_streams.graph.projector import GraphProjector
from thalweg_streams.graph.rows import GraphRows
from thalweg_streams.projector.rules import ProjectionRules
from thalweg_streams.transform.event_parser import ParsedEvent, parse_lab_event, parse_openlineage_event
from thalweg_streams.transform.issues import ValidationReport
from thalweg_streams.transform.masking import Masker

log = logging.getLogger(__name__)


@dataclass
class RowBatch:
    """The rows of one commit, from consecutive records of one or more partitions."""

    events: list[EventRow] = field(default_factory=list)
    snapshots: list[SnapshotRow] = field(default_factory=list)
    deliveries: list[DeliveryRow] = field(default_factory=list)
    graph_rows: dict[str, GraphRows] = field(default_factory=dict)  # by workspace
    watermarks: dict[str, Watermark] = field(default_factory=dict)  # by workspace

    @property
    def column_edge_count(self) -> int:
        return sum(rows.column_edge_count for rows in self.graph_rows.values())


class BatchBuilder:
    """Adds the deliveries of `partition` to `batch`, and advances `watermarks`, which is by workspace."""

    def __init__(
        self,
        batch: RowBatch,
        partition: int,
        watermarks: dict[str, Watermark],
        graph_projector: GraphProjector,
        rules: ProjectionRules,
    ) -> None:
        self.batch = batch
        self._partition = partition
        self._watermarks = watermarks
        self._graph_projector = graph_projector
        self._rules = rules
        self._sequence_map = rules.get_sequence_map()

    def add_delivery(
        self, transaction: IndexTransaction, offset: int, envelope: Envelope, body: bytes
    ) -> None:
        """Add the rows of the delivery at `offset`. A duplicate only advances its workspace's watermark."""
        workspace, partition = envelope.workspace, self._partition
        watermark = self._watermarks.get(workspace) or Watermark(workspace, partition)
        last_sequence, event_count = watermark.last_sequence, watermark.event_count
        if transaction.register_delivery(partition, offset, envelope).status is DeduplicationStatus.NEW:
            if rejection := self._rules.find_rejection(envelope.id):
                message = f"The operator rejected this delivery: {rejection.reason}"
                errors = [
                    ValidationIssue(index, "", message, IssueCode.REJECTED_BY_OPERATOR)
                    for index in range(envelope.item_count)
                ]
                self._add_delivery_row(offset, envelope, 0, len(errors), [], errors, [], False)
            elif envelope.kind == "snapshot":
                self._add_snapshot(offset, envelope, body)
            else:
                last_sequence, event_count = self._add_events(transaction, offset, envelope, body, watermark)
        self._watermarks[workspace] = self.batch.watermarks[workspace] = Watermark(
            workspace, partition, offset, last_sequence, event_count, watermark.generation
        )

    def _add_events(
        self,
        transaction: IndexTransaction,
        offset: int,
        envelope: Envelope,
        body: bytes,
        watermark: Watermark,
    ) -> tuple[int, int]:
        """Add the events that follow `watermark`, and return the new `(last_sequence, event_count)`."""
        previous_sequence, position = watermark.last_sequence, watermark.event_count
        sequences: list[int] = []
        errors: list[ValidationIssue] = []
        warnings: list[ValidationIssue] = []
        if (graph_rows := self.batch.graph_rows.get(envelope.workspace)) is None:
            generation = Generation(watermark.workspace, watermark.generation)
            graph_rows = self.batch.graph_rows[envelope.workspace] = GraphRows(generation)
        invalid_items = _find_invalid_items(envelope, body)
        created_at, masker = format_ms(envelope.received_ms), self._rules.get_masker(envelope)
        first_sequence = self._sequence_map.get_sequence(self._partition, offset, 0)
        has_masked_values = False
        for index, item in enumerate(request_body.split_items(body, envelope.framing)):
            if index in invalid_items:
                errors.append(ValidationIssue(index, "", invalid_items[index], IssueCode.MALFORMED_ITEM))
                continue
            sequence, report = first_sequence + index, ValidationReport(index)
            result = _build_event(item, envelope, index, sequence, created_at, report, masker)
            if result is None:
                errors += report.errors
                continue
            warnings += report.warnings
            event, event_body = result
            content_key, fields, time_ns = event.content_key, event.fields, event.time_ns
            has_masked_values |= event.has_masked_values
            original_sequence = (
                transaction.register_content_hash(content_key, sequence) if content_key else sequence
            )
            sequences.append(original_sequence)
            if original_sequence == sequence:
                position += 1
                row = EventRow(
                    envelope.workspace,
                    position,
                    sequence,
                    previous_sequence,
                    event.kind,
                    fields.get("runId", ""),
                    fields["type"],
                    fields["operation"],
                    time_ns // 1000,
                    envelope.connector or "",
                    envelope.provider or "",
                    content_key,
                    event_body,
                )
                self.batch.events.append(row)
                self._graph_projector.add_event(graph_rows, row, time_ns, event.normalized)
                previous_sequence = sequence
        duplicate_count = len(sequences) - (position - watermark.event_count)
        rejected_count = envelope.item_count - len(sequences)
        self._add_delivery_row(
            offset, envelope, duplicate_count, rejected_count, sequences, errors, warnings, has_masked_values
        )
        return previous_sequence, position

    def _add_snapshot(self, offset: int, envelope: Envelope, body: bytes) -> None:
        report, masker, has_masked_values = ValidationReport(0), self._rules.get_masker(envelope), False
        try:
            snapshot = lossless_json.decode(request_body.split_items(body, "single")[0])
            snapshot, has_masked_values = masker.mask_document(
                snapshot, lossless_json.encode(snapshot), report
            )
            labware = snapshot.get("labware_context") if isinstance(snapshot, dict) else None
            labware = labware if isinstance(labware, dict) else {}
            content = (
                lossless_json.encode(snapshot),
                lossless_json.encode(labware),
                [*extract_barcodes(labware).values()],
            )
        except Exception as error:
            _reject_item(error, report)
        else:
            # This sequence only orders snapshots and is never served, so a restore need not shift it.
            sequence = get_log_position(offset, 0)
            self.batch.snapshots.append(
                SnapshotRow(envelope.workspace, envelope.run_id or "", sequence, *content)
            )
        errors, warnings = report.errors, report.warnings
        self._add_delivery_row(offset, envelope, 0, len(errors), [], errors, warnings, has_masked_values)

    def _add_delivery_row(
        self,
        offset: int,
        envelope: Envelope,
        duplicate_count: int,
        rejected_count: int,
        sequences: list[int],
        errors: list[ValidationIssue],
        warnings: list[ValidationIssue],
        has_masked_values: bool,
    ) -> None:
        state: DeliveryState = "projected"
        if rejected_count:
            state = "rejected" if rejected_count == envelope.item_count else "partial"
        issues = lossless_json.encode(errors), lossless_json.encode(warnings)
        result = offset, state, duplicate_count, rejected_count, sequences, *issues, has_masked_values
        self.batch.deliveries.append(DeliveryRow._make(msgspec.structs.astuple(envelope)[:-1] + result))


def _find_invalid_items(envelope: Envelope, body: bytes) -> dict[int, str]:
    """Return the error message, by item index, of each item that ingest already found invalid."""
    if not envelope.invalid_item_count:
        return {}
    return request_body.inspect_stored_body(body, envelope.kind, envelope.framing).failures


def _build_event(
    item: bytes | msgspec.Raw,
    envelope: Envelope,
    index: int,
    sequence: int,
    created_at: str,
    report: ValidationReport,
    masker: Masker,
) -> tuple[ParsedEvent, bytes] | None:
    """Return the parsed event and the JSON that readers get, or None after adding errors to `report`."""
    parse_event = parse_lab_event if envelope.kind == "lab" else parse_openlineage_event
    try:
        event = parse_event(lossless_json.decode(item), envelope, report, masker)
        if event is None:
            return None
        event_body = lossless_json.encode(
            {
                "id": derive_event_id(envelope.id, index),
                "sequence": str(sequence),
                **event.fields,
                "deliveryId": envelope.id,
                "createdAt": created_at,
            }
        )
    except Exception as error:
        _reject_item(error, report)
        return None
    if len(event_body) > (max_bytes := envelope.rules.max_event_bytes):
        description = f"would be larger than {max_bytes / MIB:.4g} MiB as it is served"
        report.add_error((), description, IssueCode.EVENT_TOO_LARGE)
        return None
    return event, event_body


def _reject_item(error: Exception, report: ValidationReport) -> None:
    """Record `error` as a validation error of the item.

    Re-raises MemoryError and OSError: they are not deterministic, so a replay would give a different result.
    """
    if isinstance(error, MemoryError | OSError):
        raise error
    if isinstance(error, ArithmeticError):
        report.add_error((), "holds a number with too large an exponent", IssueCode.INVALID_VALUE)
    else:
        # Only the type: the message could quote a credential.
        log.error("An item could not be projected: %s.", type(error).__name__)
        report.add_error((), f"could not be projected ({type(error).__name__})", IssueCode.PROJECTION_FAILED)
