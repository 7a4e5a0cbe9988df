"""Splitting a JSON stream of any size into values: NDJSON, concatenated values, or the items of arrays."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

import msgspec

from thalweg_cli.importers.entries import TOO_LARGE_MESSAGE, Entry, UnreadableEntry, encode_text
from thalweg_schemas.limits import MAX_BODY_BYTES

CHUNK_SIZE = 256 * 1024

# Concatenated files keep their byte order marks, and RFC 7464 puts \x1e before each value.
_SEPARATORS = re.compile(r"[\s,\[\]\ufeff\x1e]*")
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode
_scan_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode  # accepts numbers of any size


class JsonValueReader:
    def __init__(self, stream: TextIO, initial_text: str, line: int) -> None:
        """`initial_text` was already read from `stream`, and starts at the line number `line`."""
        self._stream = stream
        self._buffer, self._position, self._line = initial_text, 0, line
        self._array_depth = 0
        self._has_skipped_input = False

    def __iter__(self) -> Iterator[Entry | UnreadableEntry]:
        while self._buffer:
            if self._position == 0 and self._buffer[0] == "{" and (entry := self._try_read_line()):
                yield entry
            else:
                self._skip_separators()
                if self._position < len(self._buffer):
                    yield self._read_value()
            if self._position == len(self._buffer):
                self._buffer, self._position = self._stream.readline(CHUNK_SIZE), 0
        if self._array_depth > 0 and not self._has_skipped_input:
            yield UnreadableEntry(self._line, "The file is truncated: it ends inside an array.")

    def _try_read_line(self) -> Entry | None:
        """Return the buffer as an entry if it is one JSON line. This fast path is 10x faster than a scan."""
        line = encode_text(self._buffer.rstrip())
        try:
            _check_syntax(line)
        except msgspec.DecodeError, RecursionError:
            return None
        if b"\n" in line:
            return None
        entry = Entry(self._line, line)
        self._advance(len(self._buffer))
        return entry

    def _skip_separators(self) -> None:
        if match := _SEPARATORS.match(self._buffer, self._position):
            self._array_depth += match[0].count("[") - match[0].count("]")
            self._advance(match.end())

    def _read_value(self) -> Entry | UnreadableEntry:
        if self._buffer[self._position] != "{" and self._array_depth <= 0:
            return self._skip_invalid_value(
                "This is neither a JSON object nor a row of Marquez's lineage_events"
            )
        while True:
            try:
                _, end = _scan_value(self._buffer, self._position)
            except RecursionError:
                return self._skip_invalid_value("The JSON is nested too deeply")
            except json.JSONDecodeError as error:
                is_on_last_line = self._buffer.find("\n", error.pos) < 0
                if is_on_last_line and self._extend_buffer():
                    continue
                if len(self._buffer) - self._position > MAX_BODY_BYTES and (
                    error.msg.startswith("Unterminated") or len(self._buffer) - error.pos < 16
                ):
                    return self._skip_invalid_value(TOO_LARGE_MESSAGE.rstrip("."))
                line = self._line + self._buffer.count("\n", self._position, error.pos)
                return self._skip_invalid_value(
                    f"Not valid JSON: {error.msg.removesuffix(' at').lower()} on line {line}"
                )
            entry = Entry(self._line, encode_text(self._buffer[self._position : end].replace("\n", " ")))
            self._advance(end)
            return entry

    def _extend_buffer(self) -> bool:
        """Return False at the end of the stream, or if the current value exceeds MAX_BODY_BYTES."""
        buffered_length = len(self._buffer) - self._position
        if buffered_length > MAX_BODY_BYTES:
            return False
        # Read to the end of a line, so that the fast path can resume.
        next_text = self._stream.read(max(buffered_length, CHUNK_SIZE // 4)) + self._stream.readline(
            CHUNK_SIZE
        )
        keep_from = self._position - min(self._get_column(), 100)
        self._buffer, self._position = self._buffer[keep_from:] + next_text, self._position - keep_from
        return bool(next_text)

    def _skip_invalid_value(self, message: str) -> UnreadableEntry:
        """Resume at the next line that opens an array, or an object that is indented no further."""
        first_line, self._has_skipped_input = self._line, True
        next_object = re.compile(rf"[ \t\ufeff\x1e,\[]{{0,{min(self._get_column(), 100)}}}\{{|\[[{{\n]")
        while True:
            end = self._buffer.find("\n", self._position)
            self._advance(end + 1 or len(self._buffer))
            if self._position == len(self._buffer):
                self._buffer, self._position = self._stream.readline(CHUNK_SIZE), 0
            if not self._buffer:
                suffix = (
                    " Nothing after it could be read."
                    if self._line > first_line + 1 or self._array_depth
                    else ""
                )
                return UnreadableEntry(first_line, f"{message}.{suffix}")
            if end >= 0 and next_object.match(self._buffer, self._position):
                suffix = f" Reading resumed at line {self._line}." if self._line > first_line + 1 else ""
                return UnreadableEntry(first_line, f"{message}.{suffix}")

    def _get_column(self) -> int:
        return self._position - self._buffer.rfind("\n", 0, self._position) - 1

    def _advance(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position
