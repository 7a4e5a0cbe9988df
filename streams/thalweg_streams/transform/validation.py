"""Validation of an OpenLineage event, and normalization into a copy that conforms to the specification."""

import re
from typing import Any, Literal, NamedTuple

from thalweg_schemas.json_schema import JsonPath, JsonSchema
from thalweg_schemas.validation_issues import IssueCode
from thalweg_streams.transform.issues import ValidationReport, validate_timestamp

EventKind = Literal["run", "job", "dataset"]
JsonObject = dict[str, Any]

_SCHEMA = JsonSchema("openlineage.json")
_EVENT_DEFINITIONS = {"run": "RunEvent", "job": "JobEvent", "dataset": "DatasetEvent"}
# Top-level field -> facet field of its entities -> schema definition.
_FACET_DEFINITIONS = {
    "run": {"facets": "RunFacets"},
    "job": {"facets": "JobFacets"},
    "dataset": {"facets": "DatasetFacets"},
    "inputs": {"facets": "DatasetFacets", "inputFacets": "InputFacets"},
    "outputs": {"facets": "DatasetFacets", "outputFacets": "OutputFacets"},
}
_UNEXPECTED_FIELDS = {
    "run": ("dataset",),
    "job": ("eventType", "dataset"),
    "dataset": ("eventType", "inputs", "outputs"),
}
_OPTIONAL_FIELDS = ("eventType", "run", "job", "dataset", "inputs", "outputs")
_URI_FIELD_CODES = {"producer": IssueCode.MISSING_PRODUCER, "schemaURL": IssueCode.MISSING_SCHEMA_URL}
_DEFAULT_FACET_METADATA = {"_producer": "", "_schemaURL": ""}
_URI_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[!#-;=?-\[\]_a-z~]*")


class ValidatedEvent(NamedTuple):
    kind: EventKind
    time_ns: int
    # Without nulls, unexpected fields and invalid facets. Shares unchanged subtrees with the original.
    normalized: JsonObject


def validate_event(event: JsonObject, lenient: bool, report: ValidationReport) -> ValidatedEvent | None:
    """Add the issues of `event` to `report`, and return None if it has errors. Does not modify `event`."""
    kind = _infer_event_kind(event)
    if kind is None:
        description = "must have a `run` and a `job`, a `job` alone, or a `dataset`"
        report.add_error((), description, IssueCode.UNKNOWN_EVENT_KIND)
        return None
    time_ns = validate_timestamp(event.get("eventTime"), "eventTime", lenient, report)
    normalized = _normalize_top_level(event, kind, lenient, report)
    definition = _EVENT_DEFINITIONS[kind]
    if not _SCHEMA.is_valid(definition, normalized):
        entity_fields = [field for field in _FACET_DEFINITIONS if field in normalized]
        for field in entity_fields:
            normalized[field] = _normalize_entities(field, normalized[field], report)
        # The facets are already validated, and a deleted facet may lack fields that its schema requires.
        stripped = normalized | {field: _strip_facets(field, normalized[field]) for field in entity_fields}
        if not _SCHEMA.is_valid(definition, stripped):
            report.add_violations(_SCHEMA.iter_errors(definition, stripped))
            if not report.errors:
                report.add_error((), "does not follow the OpenLineage schema", IssueCode.INVALID_VALUE)
    return None if report.errors else ValidatedEvent(kind, time_ns, normalized)


def _infer_event_kind(event: JsonObject) -> EventKind | None:
    # `schemaURL` is unreliable: producers send outdated or wrong values, or omit it.
    if event.get("run") is not None:
        return "run"
    if event.get("job") is not None:
        return "job"
    return "dataset" if event.get("dataset") is not None else None


def _normalize_top_level(
    event: JsonObject, kind: EventKind, lenient: bool, report: ValidationReport
) -> JsonObject:
    normalized = event.copy()
    for name in _OPTIONAL_FIELDS:
        if normalized.get(name, "") is None and not (name == "job" and kind == "run"):
            report.add_warning((name,), "is null, and was read as absent", IssueCode.NULL_VALUE)
            del normalized[name]
    for name in _UNEXPECTED_FIELDS[kind]:
        if normalized.pop(name, None) is not None:
            description = f"does not belong in a {_EVENT_DEFINITIONS[kind]}, and was ignored"
            report.add_warning((name,), description, IssueCode.UNEXPECTED_FIELD)

    event_type = normalized.get("eventType")
    if isinstance(event_type, str) and event_type.isascii() and not event_type.isupper():
        report.add_warning(("eventType",), "should be in upper case", IssueCode.NONSTANDARD_VALUE)
        normalized["eventType"] = event_type.upper()

    for name in _URI_FIELD_CODES:
        value = normalized.get(name)
        if value is None:
            normalized[name], code = "", _URI_FIELD_CODES[name]
            if lenient:
                report.add_warning((name,), "is missing", code)
            else:
                report.add_error((name,), "is required; a lenient workspace would do without it", code)
        elif isinstance(value, str) and not _URI_PATTERN.fullmatch(value):
            report.add_warning((name,), "should be a URI", IssueCode.NONSTANDARD_VALUE)
    return normalized


def _normalize_entities(field: str, value: Any, report: ValidationReport) -> Any:
    if field in ("inputs", "outputs") and isinstance(value, list):
        return [_normalize_entity(field, item, (field, index), report) for index, item in enumerate(value)]
    return _normalize_entity(field, value, (field,), report)


def _normalize_entity(field: str, entity: Any, path: JsonPath, report: ValidationReport) -> Any:
    """Return the run, job or dataset `entity` without its invalid facets."""
    if not isinstance(entity, dict):
        return entity
    for facet_field, definition in _FACET_DEFINITIONS[field].items():
        if facet_field not in entity or _SCHEMA.is_valid(definition, entity[facet_field]):
            continue
        facets, facets_path, valid_facets = entity[facet_field], (*path, facet_field), {}
        if isinstance(facets, dict):
            for name, facet in facets.items():
                if (normalized := _normalize_facet(definition, name, facet, facets_path, report)) is not None:
                    valid_facets[name] = normalized
        elif facets is None:
            report.add_warning(facets_path, "is null, and was read as absent", IssueCode.NULL_VALUE)
        else:
            report.add_warning(facets_path, "is no object, and was read as absent", IssueCode.INVALID_FACET)
        entity = entity | {facet_field: valid_facets}
    return entity


def _normalize_facet(
    definition: str, name: str, facet: Any, path: JsonPath, report: ValidationReport
) -> JsonObject | None:
    """Return `facet`, with default metadata and without nulls if necessary, or None if it stays invalid."""
    if _SCHEMA.is_valid(definition, {name: facet}):
        return facet  # type: ignore[no-any-return]
    if not isinstance(facet, dict):
        report.add_warning((*path, name), "is no object, so the facet was ignored", IssueCode.INVALID_FACET)
        return None

    if facet.get("_deleted") is True:
        return facet

    for candidate, are_nulls_stripped in (
        (_DEFAULT_FACET_METADATA | facet, False),
        (_DEFAULT_FACET_METADATA | _strip_nulls(facet), True),
    ):
        if _SCHEMA.is_valid(definition, {name: candidate}):
            if missing := [field for field in _DEFAULT_FACET_METADATA if field not in facet]:
                report.add_warning((*path, name, missing[0]), "is missing", IssueCode.MISSING_FACET_METADATA)
            if are_nulls_stripped:
                report.add_warning((*path, name), "holds nulls, read as absent", IssueCode.NULL_VALUE)
            return candidate
    if report.has_warning_capacity:
        violation = next(_SCHEMA.iter_errors(definition, {name: candidate}), None)
        inner_path, reason = (violation.path, violation.description) if violation else ((name,), "is broken")
        description = f"{reason}, so the facet was ignored"
        report.add_warning((*path, *inner_path), description, IssueCode.INVALID_FACET)
    return None


def _strip_facets(field: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_strip_facets(field, item) for item in value]
    if isinstance(value, dict):
        return value | {facet_field: {} for facet_field in _FACET_DEFINITIONS[field]}
    return value


def _strip_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _strip_nulls(member) for name, member in value.items() if member is not None}
    return [_strip_nulls(item) for item in value] if isinstance(value, list) else value
