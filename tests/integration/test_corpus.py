"""Events of real producers, checked against the official schemas and the documented rules."""

import json
import re
from datetime import UTC, datetime

import pytest

from tests.support.factories import read_corpus_lines, to_original_event
from tests.support.official_schemas import find_core_errors, find_invalid_facets

MASK_REPLACEMENTS = {b"database.password=REDACTED": b"database.password=***", b":REDACTED@": b":***@"}


def get_expected_error_pointers(event, lenient):
    """Return the JSON pointers at which validation of `event` must fail."""
    pointers = find_core_errors(event)
    if lenient:
        return pointers - {"/schemaURL", "/producer"}
    if datetime.fromisoformat(event["eventTime"]).tzinfo is None:
        pointers.add("/eventTime")
    return pointers


def truncate_to_facet(pointer):
    return re.sub(r"(acets/[^/]+)/.*", r"\1", pointer, count=1)


@pytest.mark.parametrize("lenient", [False, True], ids=["strict", "lenient"])
def test_corpus_events_get_expected_status_and_round_trip(stack, lenient):
    api, lines, expected_events = stack.create_workspace(lenient=lenient), read_corpus_lines(), []
    with api.subscribe() as subscription:
        receipts = [api.send_body(line) for _, _, line in lines]
        for (file_name, line_number, line), receipt in zip(lines, receipts, strict=True):
            event, status, location = (
                json.loads(line),
                api.wait_for_delivery(receipt),
                f"{file_name}:{line_number}",
            )
            assert api.get(f"/api/v1/deliveries/{status['delivery_id']}/raw").content == line, location

            error_pointers = get_expected_error_pointers(event, lenient)
            assert {error["pointer"] for error in status["errors"]} == error_pointers, location
            assert status["state"] == ("rejected" if error_pointers else "projected"), location
            if error_pointers:
                continue

            warning_pointers = [warning["pointer"] for warning in status["warnings"]]
            masked_line = line
            for secret, mask in MASK_REPLACEMENTS.items():
                masked_line = masked_line.replace(secret, mask)
            expected_warnings = find_invalid_facets(event)
            expected_warnings |= {
                f"/{name}" for name in ("producer", "schemaURL") if ":" not in event.get(name, "")
            }
            expected_warnings |= (
                {"/eventTime"} if datetime.fromisoformat(event["eventTime"]).tzinfo is None else set()
            )
            expected_warnings |= {"/eventType"} if "eventType" in event and "run" not in event else set()
            expected_warnings |= {"/dataset"} if "dataset" in event and "job" in event else set()
            masked_pointers = [
                warning["pointer"] for warning in status["warnings"] if warning["code"] == "credential_masked"
            ]
            assert {
                truncate_to_facet(pointer) for pointer in warning_pointers if pointer not in masked_pointers
            } == expected_warnings, location
            assert bool(masked_pointers) == (masked_line != line), location
            if json.loads(masked_line) not in expected_events:
                expected_events.append(json.loads(masked_line))
        streamed_events = subscription.read_events(len(expected_events))

    assert len(expected_events) > 100
    assert [to_original_event(event) for event in streamed_events] == expected_events
    assert api.fetch_all_pages(_take=25) == streamed_events
    sequences = [int(event["sequence"]) for event in streamed_events]
    assert sequences == sorted(set(sequences))
    for event in streamed_events:
        event_time = datetime.fromisoformat(event["extras"]["eventTime"])
        utc_time = event_time.astimezone(UTC) if event_time.tzinfo else event_time
        assert event["timestamp"] == utc_time.isoformat(timespec="milliseconds")[:23] + "Z"
