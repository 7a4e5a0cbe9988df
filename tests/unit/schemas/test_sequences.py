"""The mapping from Kafka offsets to sequences."""

import itertools

import pytest

from thalweg_schemas.records.control import SequenceJump
from thalweg_schemas.sequences import SequenceMap

JUMPS = [SequenceJump({0: 3, 1: 2}, 100), SequenceJump({0: 5, 1: 2}, 200)]


def test_sequence_without_jumps_follows_kafka_offset():
    assert [SequenceMap().get_sequence(0, *item) for item in [(0, 0), (7, 2)]] == [1, 70_003]


@pytest.mark.parametrize(
    ("partition", "expected"),
    [(0, [0, 1, 2, 100, 101, 200]), (1, [0, 1, 200, 201, 202, 203]), (2, [200, 201, 202, 203, 204, 205])],
)
def test_last_jump_that_covers_offset_applies(partition, expected):
    assert [SequenceMap(JUMPS).get_logical_offset(partition, offset) for offset in range(6)] == expected


@pytest.mark.parametrize("partition", range(3))
def test_last_sequence_separates_earlier_records_from_later_records(partition):
    sequence_map = SequenceMap(JUMPS)
    assert sequence_map.get_last_sequence(partition, -1) == 0
    for boundary, offset, index in itertools.product(range(-1, 7), range(7), (0, 9_999)):
        is_later = sequence_map.get_sequence(partition, offset, index) > sequence_map.get_last_sequence(
            partition, boundary
        )
        assert is_later == (offset > boundary)
