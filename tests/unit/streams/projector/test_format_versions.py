"""A reader accepts every format version up to its own, and a replay applies a delivery's own rules."""

import io
import json
from contextlib import closing

import msgspec
import pytest

from tests.support.factories import make_facet, make_run_event
from thalweg_infra.backup import file_format
from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.deduplication.index import DeduplicationIndex, DeduplicationStatus
from thalweg_schemas import request_body
from thalweg_schemas.records import delivery
from thalweg_schemas.records.control import Workspace
from thalweg_schemas.records.delivery import (
    DeduplicationScope,
    DeliveryRules,
    create_envelope,
    parse_envelope,
    to_headers,
)
from thalweg_schemas.records.format_versions import UnknownFormatError
from thalweg_streams.graph.projector import GraphProjector
from thalweg_streams.projector.batch_builder import BatchBuilder, RowBatch
from thalweg_streams.projector.rules import ProjectionRules

BODY = json.dumps(make_run_event(run_facets={"shell": make_facet(command="mysql -phunter2")})).encode()


def create_headers(key=None, **rules):
    scope = DeduplicationScope("w", "event", None, None, None)
    metadata = request_body.inspect_body(BODY, "event")
    return dict(to_headers(create_envelope(scope, BODY, metadata, False, DeliveryRules(**rules), key)))


def create_version_1_headers(key=None):
    fields = msgspec.msgpack.decode(create_headers(key)["envelope"])
    fields[5] = fields[15]  # the id was the deduplication id
    return {"format": b"1", "envelope": msgspec.msgpack.encode(fields[:15])}


@pytest.mark.parametrize(
    ("headers", "is_masked"),
    [(create_version_1_headers(), False), (create_headers(), True)],
    ids=["version 1", "version 2"],
)
def test_delivery_is_projected_with_its_own_rules_version(tmp_path, monkeypatch, headers, is_masked):
    monkeypatch.setattr(delivery, "DELIVERY_FORMAT_VERSION", delivery.DELIVERY_FORMAT_VERSION + 1)
    rules = ProjectionRules(ControlState({"w": Workspace("w", 0, False, "key")}))
    builder = BatchBuilder(RowBatch(), 0, {}, GraphProjector(None), rules)
    with closing(DeduplicationIndex(tmp_path, "log")) as index, index.begin_write() as transaction:
        builder.add_delivery(transaction, 0, parse_envelope(headers), BODY)
    assert (b"hunter2" not in builder.batch.events[0].body) == is_masked


@pytest.mark.parametrize("key", [None, (b"key",)])
def test_repeat_of_version_1_delivery_is_duplicate(tmp_path, key):
    original, repeat = parse_envelope(create_version_1_headers(key)), parse_envelope(create_headers(key))
    with closing(DeduplicationIndex(tmp_path, "log")) as index, index.begin_write() as transaction:
        transaction.register_delivery(0, 0, original)
        assert transaction.register_delivery(0, 1, repeat) == (DeduplicationStatus.DUPLICATE, original)


@pytest.mark.parametrize(
    "headers",
    [create_headers() | {"format": b"3"}, create_headers() | {"format": b""}, create_headers(version=3)],
    ids=["format", "empty", "rules"],
)
def test_later_format_or_rules_version_raises_error(headers):
    with pytest.raises(UnknownFormatError, match="upgrade Thalweg"):
        parse_envelope(headers)


def test_later_backup_version_raises_error():
    with pytest.raises(UnknownFormatError, match="backup format version '10'"):
        file_format.read_manifest(io.BytesIO(b"thalweg backup 10\n"))
