"""Backward compatibility with the data directories and backups of earlier releases."""

import gzip
import json
import tarfile
from pathlib import Path

import pytest

from tests.fixtures.record import IDEMPOTENT_REQUEST, UNFINISHED_RUN_EVENT, WORKSPACE, fetch_responses
from tests.support.stack import Stack
from tests.support.waiting import wait_until

RELEASES = sorted(path.parent for path in (Path(__file__).parents[1] / "fixtures").glob("*/log.backup"))


def is_compatible(actual, recorded):
    """Return whether `actual` equals `recorded`, ignoring fields that a later release has added."""
    if isinstance(recorded, dict):
        return isinstance(actual, dict) and all(
            key in actual and is_compatible(actual[key], value) for key, value in recorded.items()
        )
    if isinstance(recorded, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(recorded)
            and all(map(is_compatible, actual, recorded, strict=True))
        )
    return actual == recorded


@pytest.mark.parametrize("source", ["data.tar.xz", "log.backup"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda directory: directory.name)
def test_stored_release_returns_recorded_responses_and_accepts_new_events(tmp_path, release, source):
    stack, recorded = Stack(tmp_path), json.loads(gzip.decompress((release / "answers.json.gz").read_bytes()))
    if source == "log.backup":
        stack.run_cli("restore", str(release / source))
    else:
        with tarfile.open(release / source) as archive:
            archive.extractall(stack.data_dir, filter="tar")

    with stack:
        api = stack.create_member(WORKSPACE, "administrator")
        wait_until(lambda: api.count() == len(recorded["/v1/lineage/events"]))
        wait_until(lambda: stack.query_view(api, "connector_rules", "1"))
        actual = fetch_responses(stack, api)
        assert [name for name in recorded if not is_compatible(actual[name], recorded[name])] == []

        assert api.send_body(**IDEMPOTENT_REQUEST).json()["duplicate"]
        assert api.deliver(IDEMPOTENT_REQUEST["body"][0])["duplicate_item_count"] == 1
        api.deliver(UNFINISHED_RUN_EVENT | {"eventType": "COMPLETE"})
        run = api.read(f"/v1/runs/{UNFINISHED_RUN_EVENT['run']['runId']}")
        assert (run["state"], run["eventCount"]) == ("COMPLETE", 2)
