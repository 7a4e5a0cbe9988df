"""Conversion of one item of a delivery into the event that the read API serves."""

import re
from typing import Any, NamedTuple

from thalweg_schemas import lossless_json
from thalweg_schemas.ids import derive_key, derive_workflow_id
from thalweg_schemas.json_schema import JsonSchema
from thalweg_schemas.records.delivery import Envelope
from thalweg_schemas.records.event import ASSIGNED_FIELDS
from thalweg_schemas.timestamps import format_ns
from thalweg_schemas.validation_issues import IssueCode
from thalweg_streams.transform.issues import ValidationReport, validate_timestamp
from thalweg_streams.transform.masking import Masker
from thalweg_streams.transform.validation import validate_event

_LAB_SCHEMA = JsonSchema("lab_event.json")
_OPTIONAL_LAB_FIELDS = ("actor", "version", "workflowId", "phaseId", "stepId", "inputs", "outputs", "extras")
_SPEC_VERSION_PATTERN = re.compile(r"/(\d{1,9})-(\d{1,9})-(\d{1,9})/", re.ASCII)


class ParsedEvent(NamedTuple):
    kind: str
    content_key: bytes  # items with equal keys are duplicates; empty if the item is never deduplicated
    fields: dict[str, Any]  # the served event, except the fields that depend on its log position
    time_ns: int
    normalized: dict[str, Any] | None = None  # ValidatedEvent.normalized; None for a lab event
    has_masked_values: bool = False


def parse_openlineage_event(
    event: dict[str, Any], envelope: Envelope, report: ValidationReport, masker: Masker
) -> ParsedEvent | None:
    """Mask and validate `event`, modifying it in place. Return None if errors were added to `report`."""
    canonical = lossless_json.encode_canonical(event)
    has_masked_values = masker.mask_openlineage_event(event, canonical, report)
    validated = validate_event(event, envelope.lenient, report)
    if validated is None:
        return None

    kind, normalized = validated.kind, validated.normalized
    fields: dict[str, Any] = {}
    if kind == "run":
        fields["runId"] = normalized["run"]["runId"].lower()
    if kind != "dataset":
        fields["workflowId"] = derive_workflow_id(normalized["job"]["namespace"], normalized["job"]["name"])
    fields["type"] = "lineage"
    fields["operation"] = normalized.get("eventType", "other").lower() if kind == "run" else kind
    if event.get("producer") is not None:
        fields["actor"] = event["producer"]
    if version := _SPEC_VERSION_PATTERN.search(normalized["schemaURL"]):
        fields["version"] = ".".join(version.groups())
    fields["timestamp"] = format_ns(validated.time_ns)
    for name in ("inputs", "outputs"):
        if name in event:
            fields[name] = {"datasets": event.pop(name)}
    fields["extras"] = event
    content_key = derive_key("content", envelope.workspace, envelope.connector, canonical)
    return ParsedEvent(kind, content_key, fields, validated.time_ns, normalized, has_masked_values)


def parse_lab_event(
    event: dict[str, Any], envelope: Envelope, report: ValidationReport, masker: Masker
) -> ParsedEvent | None:
    """Validate and mask `event`, modifying it in place. Return None if errors were added to `report`."""
    null_fields = [name for name in _OPTIONAL_LAB_FIELDS if event.get(name, "") is None]
    normalized = event
    if null_fields:
        normalized = {name: value for name, value in event.items() if name not in null_fields}
    if not _LAB_SCHEMA.is_valid("LabEvent", normalized):
        report.add_violations(_LAB_SCHEMA.iter_errors("LabEvent", normalized))
    time_ns = validate_timestamp(event.get("timestamp"), "timestamp", envelope.lenient, report)
    if report.errors:
        return None

    for name in null_fields:
        report.add_warning((name,), "is null", IssueCode.NULL_VALUE)
    for name in ASSIGNED_FIELDS:
        if name in event:
            sent_value = event.pop(name)
            if name != "runId" or str(sent_value).lower() != envelope.run_id:
                description = "is assigned by Thalweg, and was replaced"
                report.add_warning((name,), description, IssueCode.UNEXPECTED_FIELD)
    event, has_masked_values = masker.mask_document(event, lossless_json.encode(event), report)
    return ParsedEvent("lab", b"", {"runId": envelope.run_id, **event}, time_ns, None, has_masked_values)
