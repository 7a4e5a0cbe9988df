import msgspec

from thalweg_schemas import lossless_json
from thalweg_schemas.validation_issues import IssueCode, ValidationIssue


def test_issue_encodes_code_as_last_field():
    issue = ValidationIssue(1, "/job", "`job` is required.", IssueCode.REQUIRED)
    encoded = lossless_json.encode(issue)
    assert encoded == b'{"index":1,"pointer":"/job","message":"`job` is required.","code":"required"}'
    assert msgspec.json.decode(encoded, type=ValidationIssue) == issue


def test_format_1_issue_decodes_with_unspecified_code():
    issue = msgspec.json.decode(b'{"index":0,"pointer":"","message":"m"}', type=ValidationIssue)
    assert issue.code == "unspecified"


def test_issue_with_unknown_code_decodes():
    issue = msgspec.json.decode(b'{"index":0,"pointer":"","message":"m","code":"new"}', type=ValidationIssue)
    assert issue.code == "new"
