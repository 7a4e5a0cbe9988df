from types import SimpleNamespace

import msgspec

from thalweg_ingest.response_models import BatchReceipt, Finding, Receipt
from thalweg_schemas.validation_issues import IssueCode, ValidationIssue


def test_batch_receipt_keeps_released_field_order():
    metadata = SimpleNamespace(item_count=3, failures={1: "Not an object."})
    receipt = BatchReceipt.from_receipt(Receipt("id-1", "accepted", False, 3, 1), metadata)
    assert msgspec.json.encode(receipt) == (
        b'{"status":"partial_success",'
        b'"summary":{"received":3,"successful":2,"failed":1,"retriable":0,"non_retriable":1},'
        b'"failed_events":[{"index":1,"reason":"Not an object.","retriable":false}],'
        b'"delivery_id":"id-1","state":"accepted","duplicate":false,"item_count":3,"invalid_item_count":1}'
    )


def test_issue_stored_without_code_is_served_as_unspecified():
    stored_issue = {"index": 0, "pointer": "/job", "message": "Message."}
    finding = Finding.from_issue(msgspec.convert(stored_issue, ValidationIssue))
    assert msgspec.to_builtins(finding) == stored_issue | {"code": "unspecified"}


def test_issue_code_is_required_and_lists_all_values():
    schema = msgspec.json.schema(Finding)["$defs"]["Finding"]
    assert "code" in schema["required"]
    assert all(f"`{code}`" in schema["properties"]["code"]["description"] for code in IssueCode)
