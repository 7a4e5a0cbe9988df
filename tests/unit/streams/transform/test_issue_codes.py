"""The code of each kind of validation issue that parsing reports."""

import pytest

from tests.support.factories import make_dataset, make_facet, make_lab_event, make_run_event
from tests.support.parsing import get_masker, make_envelope
from thalweg_schemas.validation_issues import LENIENT_CODES
from thalweg_streams.transform.event_parser import parse_lab_event, parse_openlineage_event
from thalweg_streams.transform.issues import ValidationReport

NAIVE_TIMESTAMP = "2026-01-01T10:00:00"
ERROR_CASES = [
    ({"without": ["eventTime"]}, "required"),
    ({"run": {}}, "required"),
    ({"inputs": {}}, "invalid_type"),
    ({"eventTime": 1700000000}, "invalid_type"),
    ({"eventType": "DONE"}, "invalid_value"),
    ({"run": {"runId": "abc"}}, "invalid_value"),
    ({"inputs": [make_dataset("")]}, "invalid_value"),
    ({"eventTime": "2026-02-30T10:00:00Z"}, "invalid_timestamp"),
    ({"without": ["run", "job"]}, "unknown_event_kind"),
    ({"eventTime": NAIVE_TIMESTAMP}, "missing_timezone"),
    ({"without": ["producer"]}, "missing_producer"),
    ({"without": ["schemaURL"]}, "missing_schema_url"),
]


def collect_codes(event, parse=parse_openlineage_event, *, lenient=False, rules_version=2):
    """Return the codes of the errors and of the warnings of `event`."""
    report = ValidationReport(0)
    parse(event, make_envelope(lenient=lenient), report, get_masker(rules_version))
    return [error.code for error in report.errors], [warning.code for warning in report.warnings]


@pytest.mark.parametrize(("changes", "code"), ERROR_CASES)
def test_error_has_expected_code(changes, code):
    assert collect_codes(make_run_event(**changes)) == ([code], [])


@pytest.mark.parametrize(("changes", "code"), ERROR_CASES)
def test_lenient_workspace_turns_only_lenient_codes_into_warnings(changes, code):
    expected = ([], [code]) if code in LENIENT_CODES else ([code], [])
    assert collect_codes(make_run_event(**changes), lenient=True) == expected


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"inputs": None}, "null_value"),
        ({"inputs": [make_dataset("a") | {"inputFacets": None}]}, "null_value"),
        ({"inputs": [make_dataset("a", schema=make_facet(fields=None))]}, "null_value"),
        ({"producer": "my script"}, "nonstandard_value"),
        ({"eventType": "start"}, "nonstandard_value"),
        ({"eventTime": "2026-01-01T10:00Z"}, "nonstandard_value"),
        ({"without": ["run"]}, "unexpected_field"),
        ({"run_facets": {"custom": 5}}, "invalid_facet"),
        ({"inputs": [make_dataset("a") | {"inputFacets": []}]}, "invalid_facet"),
        ({"inputs": [make_dataset("a", schema=make_facet(fields=[{}]))]}, "invalid_facet"),
        ({"run_facets": {"custom": {"_schemaURL": "x:y"}}}, "missing_facet_metadata"),
    ],
)
def test_warning_has_expected_code(changes, code):
    assert collect_codes(make_run_event(**changes)) == ([], [code])


@pytest.mark.parametrize("rules_version", [1, 2])
@pytest.mark.parametrize("fields", [{"password": "hunter2"}, {"db://app:hunter2@host": 1}])
def test_masked_value_or_key_has_credential_masked_code(fields, rules_version):
    event = make_run_event(run_facets={"custom": make_facet(**fields)})
    assert collect_codes(event, rules_version=rules_version) == ([], ["credential_masked"])


@pytest.mark.parametrize(
    ("changes", "errors", "warnings"),
    [
        ({"type": ""}, ["invalid_value"], []),
        ({"inputs": []}, ["invalid_type"], []),
        ({"timestamp": NAIVE_TIMESTAMP}, ["missing_timezone"], []),
        ({"stepId": None}, [], ["null_value"]),
        ({"sequence": "1"}, [], ["unexpected_field"]),
    ],
)
def test_lab_event_issue_has_expected_code(changes, errors, warnings):
    assert collect_codes(make_lab_event(**changes), parse_lab_event) == (errors, warnings)
