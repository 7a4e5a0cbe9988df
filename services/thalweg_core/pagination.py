"""Cursor pagination: the cursor encoding and the `pagination` object of each page."""

import base64
from typing import Annotated, Self

import msgspec

from thalweg_core.errors import InvalidCursorError

SEQUENCE_PATTERN = r"^[0-9]{1,19}$"

NonNegativeInt = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class EventCursor(msgspec.Struct, omit_defaults=True):
    """The last event of the previous page. Clients may build one from `id` alone."""

    id: Annotated[str, msgspec.Meta(pattern=SEQUENCE_PATTERN)]  # the event's sequence
    position: NonNegativeInt | None = None  # avoids a lookup by sequence
    jump: NonNegativeInt = 0  # the logical offset of the latest SequenceJump when the cursor was issued


class Pagination(msgspec.Struct, rename="camel"):
    next_cursor: str | None
    has_more: bool
    total_count: int

    @classmethod
    def from_cursor(cls, next_cursor: msgspec.Struct | None, total_count: int) -> Self:
        """`next_cursor` is None on the last page."""
        if next_cursor is None:
            return cls(None, False, total_count)
        return cls(encode_cursor(next_cursor), True, total_count)


def encode_cursor(cursor: msgspec.Struct) -> str:
    """Return `cursor` as JSON in unpadded base64url."""
    return base64.urlsafe_b64encode(msgspec.json.encode(cursor), padded=False).decode()


def decode_cursor[T](cursor: str, cursor_type: type[T]) -> T:
    """Raise InvalidCursorError unless `cursor` encodes a `cursor_type`. Padding is optional."""
    try:
        encoded = base64.b64decode(cursor.rstrip("="), b"-_", padded=False, ignorechars=b"")
        return msgspec.json.decode(encoded, type=cursor_type)
    except ValueError, RecursionError, msgspec.DecodeError:
        raise InvalidCursorError("`_cursor` must be the `nextCursor` of an earlier page.") from None
