"""The entries that the file readers yield."""

from typing import NamedTuple

from thalweg_schemas.limits import MAX_BODY_BYTES, MIB

TOO_LARGE_MESSAGE = f"The event is larger than {MAX_BODY_BYTES // MIB} MiB."


class Entry(NamedTuple):
    line: int
    json: bytes  # on one line


class UnreadableEntry(NamedTuple):
    line: int
    message: str


def encode_text(text: str) -> bytes:
    """Encode `text`, and preserve bytes that were invalid UTF-8, so that the server reports them."""
    return text.encode("utf-8", "surrogateescape")
