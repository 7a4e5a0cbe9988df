"""G4: rows depend only on the log."""

import hashlib
import json
import random
from contextlib import closing

import psutil
import pytest

from tests.support.factories import make_facet, make_lab_event, make_run_event
from tests.support.parsing import make_envelope
from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.deduplication.index import DeduplicationIndex
from thalweg_schemas import ids, request_body
from thalweg_schemas.records.control import Workspace
from thalweg_schemas.records.delivery import DeduplicationScope, parse_envelope
from thalweg_schemas.records.format_versions import UnknownFormatError
from thalweg_streams.graph.projector import GraphProjector
from thalweg_streams.projector.batch_builder import BatchBuilder, RowBatch
from thalweg_streams.projector.rules import ProjectionRules

RUN_ID = "11111111-2222-4333-8444-555555555555"
RULES = ProjectionRules(ControlState({name: Workspace(name, 0, False, name) for name in "wab"}))


def make_delivery(body, kind="batch", *, workspace="w", key=None, connector=None, provider=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    scope = DeduplicationScope(
        workspace, kind, RUN_ID if kind in ("lab", "snapshot") else None, connector, provider
    )
    digest, metadata = hashlib.sha256(body).digest(), request_body.inspect_body(body, kind)
    return make_envelope(
        **scope._asdict(),
        id=scope.derive_id_from_key(key) if key else scope.derive_id_from_digest(digest),
        has_idempotency_key=bool(key),
        digest=digest,
        framing=metadata.framing,
        item_count=metadata.item_count,
        invalid_item_count=len(metadata.failures),
    ), body


def build_batch(deduplication_index, log, start=0, watermarks=None):
    builder = BatchBuilder(
        RowBatch(), 0, {} if watermarks is None else watermarks, GraphProjector(None), RULES
    )
    with deduplication_index.begin_write() as transaction:
        for offset, (envelope, body) in enumerate(log, start):
            builder.add_delivery(transaction, offset, envelope, body)
    return builder.batch


@pytest.fixture
def deduplication_index(tmp_path):
    with closing(DeduplicationIndex(tmp_path, "log")) as index:
        yield index


@pytest.mark.parametrize("seed", range(10))
def test_rows_are_independent_of_batch_boundaries_and_replays(tmp_path, deduplication_index, seed):
    rng = random.Random(seed)
    items = [
        *(make_run_event(eventTime=f"20{year:02}-01-01T00:00:00Z") for year in range(25)),
        make_lab_event(),
        {},
        5,
    ]
    log = [
        make_delivery(
            rng.choices(items, k=rng.randint(0, 3)),
            rng.choice(["batch", "batch", "lab", "snapshot"]),
            workspace=rng.choice("ab"),
            key=rng.choice([None, None, "k", "l"]),
            connector=rng.choice([None, "c"]),
            provider=rng.choice([None, "p"]),
        )
        for _ in range(120)
    ]
    with closing(DeduplicationIndex(tmp_path, "log")) as reference_index:
        expected = build_batch(reference_index, log)

    events, deliveries, watermarks, start = [], [], {}, 0
    while start < len(log):
        end = start + rng.randint(1, 10)
        # An attempt that is lost in a crash before its commit.
        build_batch(deduplication_index, log[start : end + rng.randint(0, 20)], start, dict(watermarks))
        batch = build_batch(deduplication_index, log[start:end], start, watermarks)
        events, deliveries, start = events + batch.events, deliveries + batch.deliveries, end

    assert (events, deliveries, watermarks) == (expected.events, expected.deliveries, expected.watermarks)
    assert 10 < len(deliveries) < len(log)
    for workspace in "ab":
        workspace_events = [event for event in events if event.workspace == workspace]
        assert [event.position for event in workspace_events] == list(
            range(1, watermarks[workspace].event_count + 1)
        )
        assert [event.previous_sequence for event in workspace_events] == [
            0,
            *(event.sequence for event in workspace_events[:-1]),
        ]


def test_undecodable_item_is_rejected_alone(deduplication_index):
    event_with_huge_number = json.dumps(make_run_event(run_facets={"x": make_facet(year="N")})).replace(
        '"N"', "1e" + "9" * 30
    )
    batch = build_batch(
        deduplication_index,
        [make_delivery(f"[{event_with_huge_number},{json.dumps(make_run_event())}]".encode())],
    )
    assert (batch.deliveries[0].state, [event.sequence for event in batch.events]) == ("partial", [2])
    assert [error["code"] for error in json.loads(batch.deliveries[0].errors)] == ["invalid_value"]


def test_stored_ids_never_change():
    scope = DeduplicationScope("default", "event", None, "connector", "provider")
    assert [
        scope.derive_id_from_key(b"key"),
        scope.derive_id_from_digest(bytes(32)),
        ids.derive_event_id(RUN_ID, 3),
        ids.derive_workflow_id("nightly", "load"),
        ids.get_log_position(7, 2),
    ] == [
        "d0b48ee0-60e2-82cd-81f2-22ed553c1d0e",
        "73acc326-fb88-8d4b-b9c2-9dfadf4cc8b5",
        "1ef91f55-e3f9-8f7e-bba6-6163c1c94377",
        "de651353-66c4-8897-a5d3-f2e652364138",
        70003,
    ]


def test_parse_envelope_skips_foreign_record_and_rejects_later_format():
    assert parse_envelope({}) is None
    with pytest.raises(UnknownFormatError):
        parse_envelope({"format": b"3", "envelope": b""})


def test_index_is_discarded_after_machine_crash_or_log_change(tmp_path, monkeypatch):
    def is_index_kept(*, closed, log_id="log", reboot=False):
        first_index = DeduplicationIndex(tmp_path, "log")
        with first_index.begin_write() as transaction:
            transaction.advance_end_offset(0, 5)
        if not closed:
            monkeypatch.setattr(first_index, "_write_stamp", lambda _: None)
        first_index.close()
        if reboot:
            monkeypatch.setattr(psutil, "boot_time", lambda later=psutil.boot_time() + 1: later)  # noqa: B008
        with closing(DeduplicationIndex(tmp_path, log_id)) as second_index:
            return second_index.begin_read().get_end_offsets() == {0: 5}

    assert is_index_kept(closed=True, reboot=True)
    assert is_index_kept(closed=False)
    assert not is_index_kept(closed=False, reboot=True)
    assert not is_index_kept(closed=True, log_id="another")
