"""Deterministic ids and log positions. They are stored and served, so no formula here may change."""

import re
from hashlib import sha256

import msgspec

from thalweg_schemas.limits import MAX_ITEMS

_UUID_PATTERN = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_VARIANT_DIGITS = {f"{digit:x}": f"{8 + digit % 4:x}" for digit in range(16)}
_encode_parts = msgspec.msgpack.Encoder().encode

KeyPart = str | bytes | int | None


def derive_key(*parts: KeyPart) -> bytes:
    """Return a 16-byte hash of `parts`. Their order is significant."""
    return sha256(_encode_parts(parts)).digest()[:16]


def derive_uint64(*parts: KeyPart) -> int:
    """Return a 64-bit hash of `parts`, for ids that need to be unique only within a workspace."""
    return int.from_bytes(sha256(_encode_parts(parts)).digest()[:8])


def derive_uuid(*parts: KeyPart) -> str:
    """Return a name-based version 8 UUID of `parts`."""
    digest = sha256(_encode_parts(parts)).hexdigest()
    variant = _VARIANT_DIGITS[digest[16]]
    return f"{digest[:8]}-{digest[8:12]}-8{digest[13:16]}-{variant}{digest[17:20]}-{digest[20:32]}"


def is_uuid(text: str) -> bool:
    return _UUID_PATTERN.fullmatch(text) is not None


def derive_event_id(delivery_id: str, index: int) -> str:
    return derive_uuid("event", delivery_id, index)


def derive_workflow_id(namespace: str, name: str) -> str:
    return derive_uuid("workflow", namespace, name)


def derive_job_id(namespace: str, name: str) -> int:
    return derive_uint64("job", namespace, name)


def get_log_position(offset: int, index: int) -> int:
    """Return the 1-based position of item `index` of the record at `offset`, ignoring sequence jumps."""
    return offset * MAX_ITEMS + index + 1


def get_last_log_position(offset: int) -> int:
    """Return the highest log position that an item of a record at or before `offset` can have."""
    return get_log_position(offset, MAX_ITEMS - 1)
