r"""Dumps of Marquez's `lineage_events` with one JSON value a line: the `event` column, or rows as JSON.

`psql -At` prints them as NDJSON. The text format of `\copy` differs only in that it doubles each backslash,
so `"C:\\new"` is valid in both formats with different meanings. The format is taken from the first line that
only one of them can have written.
"""

import json
import re
import tempfile
from collections.abc import Iterator
from typing import Any, Literal, TextIO

import msgspec

from thalweg_cli.importers.entries import TOO_LARGE_MESSAGE, Entry, UnreadableEntry, encode_text
from thalweg_cli.importers.json_values import JsonValueReader
from thalweg_cli.importers.marquez_dumps import COPY_NULL, NO_EVENT_MESSAGE, NumberedLines, read_lines
from thalweg_schemas.limits import MIB

Backslashes = Literal["json", "copy"]

_AMBIGUOUS_MESSAGE = (
    "This line is ambiguous: it is valid as JSON, and as Marquez's `event` column in the text format of "
    "`\\copy`, which doubles backslashes. Pass `--backslashes json` or `--backslashes copy`."
)
# jsonb prints a space after each colon, and `row_to_json` prints none in the row around it.
_JSONB_START = re.compile(r'\{"[^"]*": |\{.*?"event":\{"[^"]*": ')
# The only escapes that jsonb prints, with each backslash doubled.
_COPY_TEXT = re.compile(r'(?:[^\\]++|\\\\(?:\\\\|["bfnrt]|u00[01][0-9a-f]))*+')
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode


def read_json_entries(
    stream: TextIO, first_line: str, line_number: int, backslashes: Backslashes | None
) -> Iterator[Entry | UnreadableEntry]:
    """Yield the JSON values of `first_line` and `stream`. `backslashes`, if given, is the dump's format."""
    if (
        backslashes != "json"
        and _JSONB_START.match(first_line)
        and any(map(_is_jsonb_event, {first_line, _unescape_line(first_line)}))
    ):
        return _read_dump(stream, read_lines(stream, [first_line], line_number), backslashes)
    return iter(JsonValueReader(stream, first_line, line_number))


def _read_dump(
    stream: TextIO, lines: NumberedLines, dump_format: Backslashes | None
) -> Iterator[Entry | UnreadableEntry]:
    # The first ambiguous line and those after it are buffered until the format is known, to keep their order.
    with tempfile.SpooledTemporaryFile(MIB, "w+", encoding="utf-8", errors="surrogateescape") as pending:
        first_pending_line_number = None
        line_number, line = 0, None
        for line_number, line in lines:
            if dump_format := dump_format or _detect_form(line):
                break
            if first_pending_line_number is None and "\\" not in (line or ""):
                yield from _read_line(line_number, line, None)
            else:
                first_pending_line_number = first_pending_line_number or line_number
                pending.write(json.dumps(line) + "\n")
        pending.seek(0)
        for pending_number, encoded in enumerate(pending, first_pending_line_number or 0):
            yield from _read_line(pending_number, json.loads(encoded), dump_format)

    if dump_format == "json":
        yield from JsonValueReader(stream, line or "", line_number)
    elif dump_format == "copy":
        yield from _read_line(line_number, line, dump_format)
        for line_number, line in lines:
            yield from _read_line(line_number, line, dump_format)


def _detect_form(line: str | None) -> Backslashes | None:
    """Return the only format that can have written `line`, or None if both can."""
    if line is None or line.isspace():
        return None
    if line.rstrip() == COPY_NULL:
        return "copy"
    if not (_COPY_TEXT.fullmatch(line) and _is_json(_unescape_line(line))):
        return "json"
    return None if _is_json(line) else "copy"


def _read_line(
    line_number: int, line: str | None, dump_format: Backslashes | None
) -> Iterator[Entry | UnreadableEntry]:
    if line is None:
        yield UnreadableEntry(line_number, TOO_LARGE_MESSAGE)
    elif (text := line.strip()) == COPY_NULL:
        yield UnreadableEntry(line_number, NO_EVENT_MESSAGE)
    elif dump_format is None and "\\" in text:
        yield UnreadableEntry(line_number, _AMBIGUOUS_MESSAGE)
    elif text:
        yield Entry(line_number, encode_text(_unescape_line(text) if dump_format == "copy" else text))


def _unescape_line(line: str) -> str:
    """Halve the backslashes of `line`, unless `\\copy` cannot have written it."""
    return line.replace("\\\\", "\\") if _COPY_TEXT.fullmatch(line) else line


def _is_json(text: str) -> bool:
    try:
        _check_syntax(encode_text(text))
    except ValueError, RecursionError, msgspec.DecodeError:
        return False
    return True


def _is_jsonb_event(text: str) -> bool:
    """Whether `text` is an OpenLineage event, or a row with one, whose keys are in jsonb's order."""
    try:
        value = json.loads(text, parse_int=len, parse_float=len)
        event = value if "eventTime" in value else value.get("event")
        return isinstance(event, dict) and "eventTime" in event and _has_jsonb_key_order(event)
    except ValueError, RecursionError:
        return False


def _has_jsonb_key_order(value: Any) -> bool:
    if isinstance(value, dict):
        keys = [(len(encoded), encoded) for encoded in map(encode_text, value)]
        return keys == sorted(keys) and all(map(_has_jsonb_key_order, value.values()))
    return not isinstance(value, list) or all(map(_has_jsonb_key_order, value))
