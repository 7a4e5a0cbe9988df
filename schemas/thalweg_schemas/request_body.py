"""Splitting of a request body into items. Ingest and the projector share it, so their item counts agree.

The error messages are stored as validation issues, which a replay must reproduce: do not reword them.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Any

import jiter
import msgspec

from thalweg_schemas.limits import MAX_BODY_BYTES, MAX_DEPTH, MAX_ITEMS
from thalweg_schemas.records.delivery import BodyMetadata, DeliveryKind, Framing

# Ends a record that was truncated at a limit below MAX_BODY_BYTES, which a replay could not otherwise know.
# No JSON text has a NUL byte, so no valid event ends with it.
TRUNCATION_MARKER = b"\0truncated"

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
# A key that is not a short identifier could hold a credential, so error messages omit it.
_UNSAFE_DUPLICATE_KEY_PATTERN = re.compile(r'duplicate key (?!"[\w.-]{0,64}" at line).* at', re.DOTALL)
_JSON_TYPE_NAMES = {
    list: "an array",
    dict: "an object",
    str: "a string",
    bool: "a boolean",
    type(None): "null",
}


class BodyError(ValueError):
    """The whole request body is invalid. The message is safe to show to the caller."""


class EmptyBodyError(BodyError): ...


class InvalidJsonError(BodyError): ...


class TooDeepError(InvalidJsonError): ...


class WrongJsonTypeError(BodyError): ...


class TooManyItemsError(BodyError): ...


def inspect_body(body: bytes, kind: DeliveryKind, *, lines: bool = False) -> BodyMetadata:
    """Check the syntax of a body and count its items, or raise BodyError."""
    body = body.removeprefix(BOM_UTF8)
    if not body or body.isspace():
        raise EmptyBodyError("The body is empty.")
    if lines:
        items = _validate_item_count(_split_lines(body))
        return BodyMetadata("lines", len(items), _index_failures([_validate_line(line) for line in items]))

    value = _parse_json(body)
    if kind == "snapshot" or (kind != "batch" and type(value) is dict):
        return BodyMetadata("single", 1, {})
    if kind == "event" or type(value) is not list:
        expected = {"event": "one JSON object", "batch": "a JSON array", "lab": "a JSON object or an array"}
        raise WrongJsonTypeError(f"The body must be {expected[kind]}, not {_describe_json_type(value)}.")
    return BodyMetadata(
        "array", len(value), _index_failures([_validate_item(item) for item in _validate_item_count(value)])
    )


def inspect_stored_body(body: bytes, kind: DeliveryKind, framing: Framing) -> BodyMetadata:
    """Inspect a Kafka record, which cannot be refused: a BodyError becomes the failure of a single item."""
    is_truncated = framing == "single" and body.endswith(TRUNCATION_MARKER)
    if is_truncated or len(body) > MAX_BODY_BYTES:
        limit = len(body) - len(TRUNCATION_MARKER) if is_truncated else MAX_BODY_BYTES
        return BodyMetadata("single", 1, {0: f"The record is over {limit:,} bytes. Only its start is kept."})
    try:
        return inspect_body(body, kind, lines=framing == "lines")
    except BodyError as error:
        return BodyMetadata("single", 1, {0: str(error)})


def truncate_record(value: bytes, max_body_bytes: int) -> bytes:
    """Return the stored form of a source topic's record. `inspect_stored_body` fails a truncated one."""
    if len(value) <= max_body_bytes:
        return value
    if max_body_bytes == MAX_BODY_BYTES:
        return value[: MAX_BODY_BYTES + 1]
    return value[:max_body_bytes] + TRUNCATION_MARKER


def split_items(body: bytes, framing: Framing) -> Sequence[bytes | msgspec.Raw]:
    """Return the bytes of each item. `body` must have passed `inspect_body`."""
    body = body.removeprefix(BOM_UTF8)
    if framing == "single":
        return [body]
    return _split_lines(body) if framing == "lines" else _split_array(body)


def join_items(items: Sequence[bytes | msgspec.Raw], framing: Framing) -> bytes:
    if framing == "array":
        return b"[" + b",".join(items) + b"]"
    return b"\n".join(items)


def _split_lines(body: bytes) -> list[bytes]:
    return [line for line in body.split(b"\n") if line and not line.isspace()]


def _validate_item_count(items: list[Any]) -> list[Any]:
    if len(items) > MAX_ITEMS:
        raise TooManyItemsError(f"A request holds at most {MAX_ITEMS:,} items, not {len(items):,}.")
    return items


def _index_failures(messages: list[str | None]) -> dict[int, str]:
    return {index: message for index, message in enumerate(messages) if message}


def _validate_line(line: bytes) -> str | None:
    """Return the error message for `line`, or None if it is a JSON object. Raises TooDeepError."""
    try:
        return _validate_item(_parse_json(line))
    except TooDeepError:
        raise
    except InvalidJsonError as error:
        return str(error)


def _validate_item(item: object) -> str | None:
    return None if type(item) is dict else f"An event must be a JSON object, not {_describe_json_type(item)}."


def _describe_json_type(value: object) -> str:
    return _JSON_TYPE_NAMES.get(type(value), "a number")


def _parse_json(text: bytes) -> Any:
    # jiter accepts an empty container one level beyond its depth limit of 200. Text that it accepts inside
    # an extra pair of brackets is within MAX_DEPTH, so only rejected text needs the explicit depth check.
    try:
        (value,) = _decode_strict_json(b"[" + text + b"]")
    except ValueError:
        return _parse_json_with_depth_check(text)
    return value


def _parse_json_with_depth_check(text: bytes) -> Any:
    try:
        value = _decode_strict_json(text)
    except ValueError as error:
        if not str(error).startswith("recursion limit"):
            reason = _UNSAFE_DUPLICATE_KEY_PATTERN.sub("duplicate key at", str(error))
            raise InvalidJsonError(f"Not valid JSON in UTF-8: {reason}.") from None
    else:
        if _measure_depth(value) <= MAX_DEPTH:
            return value
    raise TooDeepError(f"The JSON is nested more than {MAX_DEPTH} levels deep.")


def _decode_strict_json(text: bytes) -> Any:
    return jiter.from_json(text, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")


def _measure_depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_measure_depth, value.values() if isinstance(value, dict) else value), default=0)
