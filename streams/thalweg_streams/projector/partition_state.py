"""The projector's in-memory position in one partition, which can be ahead of the last commit."""

from dataclasses import dataclass

from thalweg_schemas.rows.events import Watermark


@dataclass
class PartitionState:
    next_offset: int
    watermarks: dict[str, Watermark]  # by workspace
    has_projected: bool = False  # since the recovery
    _last_fetch_offset: int | None = None

    def accept_fetch(self, offset: int) -> bool:
        """Return whether to project a fetch that starts at `offset`. Call it once for each fetch.

        That is so if `offset` equals `next_offset`, or if two consecutive fetches start at the same higher
        offset. Only transaction markers from an external producer cause such gaps.
        """
        is_repeated, self._last_fetch_offset = offset == self._last_fetch_offset, offset
        return offset == self.next_offset or (is_repeated and offset > self.next_offset)
