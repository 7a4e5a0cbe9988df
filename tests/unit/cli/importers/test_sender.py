"""The sender acts on error codes and response fields, never on message text."""

import json
from contextlib import closing

import pytest

from thalweg_cli.api_client import ApiRequestError
from thalweg_cli.importers.requests import create_lab_request
from thalweg_cli.importers.sender import Sender, SourceLocation


class StubApiClient:
    """Responds to each POST with the next of `responses`. A delivery has one item, with `error_codes[id]`."""

    def __init__(self, responses, error_codes):
        self._responses, self._error_codes = iter(responses), error_codes

    def call(self, *_):
        if isinstance(response := next(self._responses), Exception):
            raise response
        return json.dumps(response).encode()

    def get(self, path, wait):
        codes = self._error_codes[path.rpartition("/")[2]]
        errors = [
            {"index": 0, "pointer": pointer, "message": "Invalid.", "code": code}
            for code, _, pointer in (code_and_pointer.partition(" ") for code_and_pointer in codes)
        ]
        return {
            "state": "rejected" if codes else "projected",
            "errors": errors,
            "warnings": [],
            "item_count": 1,
            "projected_item_count": 0 if codes else 1,
            "workspace_id": "default",
        }


def send_item(responses, **error_codes):
    """Return the counts of accepted, duplicate, rejected and recoverable items."""
    with closing(Sender(StubApiClient(responses, error_codes), {}, lambda *_: None)) as sender:
        sender.add_request(SourceLocation("events", 1), create_lab_request("run", b"{}"))
        sender.finish()
    statistics = sender.statistics
    return statistics.accepted, statistics.duplicate, statistics.rejected, statistics.recoverable


def make_receipt(delivery_id, *, duplicate=False):
    return {"delivery_id": delivery_id, "duplicate": duplicate}


@pytest.mark.parametrize(
    ("codes", "recoverable_count"),
    [(["missing_producer", "missing_timezone"], 1), (["missing_producer", "required"], 0)],
)
def test_item_is_recoverable_only_if_every_code_is_lenient(codes, recoverable_count):
    assert send_item([make_receipt("first")], first=codes) == (0, 0, 1, recoverable_count)


def test_rejected_request_is_not_recoverable():
    assert send_item([ApiRequestError(400, "Invalid.", {})]) == (0, 0, 1, 0)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("missing_producer /producer", (1, 0, 0, 0)),
        ("unspecified /producer", (1, 0, 0, 0)),
        ("unspecified /job", (0, 0, 1, 0)),
        ("unspecified", (0, 0, 1, 0)),
        ("invalid_type /producer", (0, 0, 1, 0)),
    ],
)
def test_duplicate_is_resubmitted_if_lenient_mode_may_accept_it(code, expected):
    responses = [make_receipt("first", duplicate=True), make_receipt("second")]
    assert send_item(responses, first=[code], second=[]) == expected


def test_conflict_is_duplicate_only_with_delivery_id():
    assert send_item([ApiRequestError(409, "Conflict.", {"delivery_id": "first"})], first=[]) == (0, 1, 0, 0)
    with pytest.raises(ApiRequestError):
        send_item([ApiRequestError(409, "Conflict.", {})])
