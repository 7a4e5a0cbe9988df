"""Parsing of single events without a running stack."""

import functools
import json

from thalweg_schemas import lossless_json
from thalweg_schemas.records.control import MaskingRules
from thalweg_schemas.records.delivery import DeliveryRules, Envelope
from thalweg_streams.transform.event_parser import parse_lab_event, parse_openlineage_event
from thalweg_streams.transform.issues import ValidationReport
from thalweg_streams.transform.masking import create_masker

IDENTITY_KEY = b"identity key for tests"


def make_envelope(**overrides):
    fields = {
        "workspace": "w",
        "kind": "event",
        "run_id": None,
        "connector": None,
        "provider": None,
        "id": "00000000-0000-8000-8000-000000000000",
        "has_idempotency_key": False,
        "digest": b"",
        "received_ms": 0,
        "lenient": False,
        "framing": "single",
        "item_count": 1,
        "invalid_item_count": 0,
        "resubmission_of": None,
        "source": None,
        "rules": DeliveryRules(),
    }
    return Envelope(**fields | overrides)


@functools.cache
def get_masker(rules_version, names=(), patterns=()):
    return create_masker(rules_version, MaskingRules("w", names, patterns), IDENTITY_KEY)


def parse_event(event, *, masker=None, **overrides):
    """Return `(served_fields, error_pointers, warning_pointers)`. A rejected event has None as its fields."""
    report = ValidationReport(0)
    parse = parse_lab_event if overrides.get("kind") == "lab" else parse_openlineage_event
    envelope = make_envelope(**overrides)
    masker = masker or get_masker(envelope.rules.version)
    parsed = parse(lossless_json.decode(json.dumps(event)), envelope, report, masker)
    pointers = ([issue.pointer for issue in issues] for issues in (report.errors, report.warnings))
    return parsed and parsed.fields, *pointers
