"""The mapping from Kafka offsets to sequences: `logical_offset * MAX_ITEMS + index + 1`.

A record's logical offset equals its Kafka offset until a restore writes a SequenceJump.
"""

from collections.abc import Iterable

from thalweg_schemas.limits import MAX_ITEMS
from thalweg_schemas.records.control import SequenceJump

MAX_SEQUENCE = 2**63 - 1


class SequenceMap:
    """An immutable mapping for `jumps`, which are in the order of the control topic."""

    def __init__(self, jumps: Iterable[SequenceJump] = ()) -> None:
        self._jumps_newest_first = tuple(jumps)[::-1]

    def get_logical_offset(self, partition: int, offset: int) -> int:
        """Return the logical offset of the record at `offset`, under the last jump that covers it."""
        for jump in self._jumps_newest_first:
            if (distance := offset - jump.end_offsets.get(partition, 0)) >= 0:
                return jump.logical_offset + distance
        return offset

    def get_sequence(self, partition: int, offset: int, index: int) -> int:
        """Return the sequence of item `index` of the record at `offset`. A record's items are consecutive."""
        return self.get_logical_offset(partition, offset) * MAX_ITEMS + index + 1

    def get_last_sequence(self, partition: int, offset: int) -> int:
        """Return the highest sequence that a record at or before `offset` can have, or 0 if `offset` is -1.

        Every event of a later record has a higher sequence.
        """
        return self.get_sequence(partition, offset, MAX_ITEMS - 1)
