from contextlib import closing

import pytest

from thalweg_infra.deduplication.index import DeduplicationIndex, DeduplicationStatus
from thalweg_schemas.records.delivery import BodyMetadata, DeduplicationScope, DeliveryRules, create_envelope

NEW, DUPLICATE = DeduplicationStatus.NEW, DeduplicationStatus.DUPLICATE


def make_envelope(body, key=None, *, kind="event", connector=None, provider=None, source=None):
    scope = DeduplicationScope("lab", kind, None, connector, provider)
    metadata = BodyMetadata("single", 1, {})
    return create_envelope(scope, body, metadata, False, DeliveryRules(), key and (key,), source=source)


def register_all(transaction, *envelopes):
    """Register `envelopes` at consecutive offsets of partition 0, and return their statuses."""
    return [
        transaction.register_delivery(0, offset, envelope).status for offset, envelope in enumerate(envelopes)
    ]


@pytest.fixture
def deduplication_index(tmp_path):
    with closing(DeduplicationIndex(tmp_path, "log")) as deduplication_index:
        yield deduplication_index


@pytest.fixture
def transaction(deduplication_index):
    with deduplication_index.begin_write() as transaction:
        yield transaction


def test_same_key_with_other_body_conflicts_with_original(transaction):
    register_all(transaction, original := make_envelope(b"a", "key"))
    result = transaction.register_delivery(0, 1, make_envelope(b"b", "key"))
    assert result == (DeduplicationStatus.KEY_CONFLICT, original)


def test_conflicting_delivery_does_not_register_its_body(transaction):
    envelopes = make_envelope(b"a", "key"), make_envelope(b"b", "key"), make_envelope(b"b")
    assert register_all(transaction, *envelopes)[-1] is NEW


@pytest.mark.parametrize(("kind", "expected"), [("event", DUPLICATE), ("snapshot", NEW)])
def test_repeat_without_key_is_duplicate_except_for_snapshot(transaction, kind, expected):
    envelopes = make_envelope(b"a", "key", kind=kind), make_envelope(b"a", kind=kind)
    assert register_all(transaction, *envelopes) == [NEW, expected]


@pytest.mark.parametrize(
    ("source", "expected"), [(None, DeduplicationStatus.PROVIDER_CONFLICT), ("t:0:1", NEW)]
)
def test_provider_with_second_connector_conflicts_except_from_source_topic(transaction, source, expected):
    original = make_envelope(b"a", connector="spark", provider="cluster")
    other = make_envelope(b"b", connector="dbt", provider="cluster", source=source)
    assert register_all(transaction, original, other) == [NEW, expected]


def test_replay_gives_same_statuses(transaction):
    original = make_envelope(b"a", "key")
    envelopes = original, original, make_envelope(b"a", "key"), make_envelope(b"b", "key")
    expected = [NEW, DUPLICATE, DUPLICATE, DeduplicationStatus.KEY_CONFLICT]
    assert register_all(transaction, *envelopes) == expected
    assert register_all(transaction, *envelopes) == expected


def test_find_delivery_matches_id_but_not_deduplication_id(transaction):
    transaction.register_delivery(3, 7, envelope := make_envelope(b"a"))
    assert transaction.find_delivery(envelope.id) == (3, 7, envelope)
    assert transaction.find_delivery(envelope.deduplication_id) is None


def test_list_deliveries_after_is_ordered_limited_and_within_partition(transaction):
    for index, (partition, offset) in enumerate([(0, 1), (0, 255), (0, 256), (1, 0)]):
        transaction.register_delivery(partition, offset, make_envelope(b"%d" % index))

    def list_offsets(*arguments):
        return [delivery.offset for delivery in transaction.list_deliveries_after(*arguments)]

    assert list_offsets(0, 1, 10) == [255, 256]
    assert list_offsets(0, -1, 2) == [1, 255]
    assert list_offsets(0, 256, 10) == list_offsets(1, 0, 10) == []


def test_register_content_hash_returns_first_sequence(transaction):
    assert [transaction.register_content_hash(b"key", sequence) for sequence in (5, 9, 5)] == [5, 5, 5]


def test_end_offset_never_decreases(transaction):
    for partition, end_offset in [(0, 5), (0, 3), (1, 2)]:
        transaction.advance_end_offset(partition, end_offset)
    assert transaction.get_end_offsets() == {0: 5, 1: 2}


def test_error_aborts_write_transaction(deduplication_index):
    with pytest.raises(ValueError), deduplication_index.begin_write() as transaction:
        transaction.advance_end_offset(0, 5)
        raise ValueError
    assert deduplication_index.begin_read().get_end_offsets() == {}


def test_second_index_under_same_root_is_independent(deduplication_index, tmp_path):
    with (
        closing(DeduplicationIndex(tmp_path, "log")) as second_index,
        second_index.begin_write() as transaction,
    ):
        transaction.advance_end_offset(0, 5)
    assert deduplication_index.begin_read().get_end_offsets() == {}
