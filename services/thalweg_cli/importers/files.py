"""Listing and opening the input files of `thalweg send`, and detecting their format."""

import gzip
import io
import json
import os
import re
import select
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from thalweg_cli.importers.entries import Entry, UnreadableEntry
from thalweg_cli.importers.event_column import Backslashes, read_json_entries
from thalweg_cli.importers.json_values import CHUNK_SIZE, JsonValueReader
from thalweg_cli.importers.marquez_dumps import (
    COPY_NULL,
    LEADING_COPY_CELL,
    MAX_ROW_CHARACTERS,
    NO_EVENT_MESSAGE,
    read_dump_entries,
)
from thalweg_infra.errors import ConfigurationError

STANDARD_INPUT = "-"

_MAX_HEADER_LINES = 10
_IDLE_INTERVAL_SECONDS = 0.2
_COLUMN_PREAMBLE = re.compile(r"(?:event|row_to_json|to_jsonb?|\\N)\n")  # a column header, or a NULL
_MESSAGE_BY_MAGIC_BYTES = {
    b"PGDMP": "This is PostgreSQL's custom dump format: pipe `pg_restore -f -` into `thalweg send`.",
    b"PK\x03\x04": "This is a zip archive or a spreadsheet: unpack it first.",
    b"PAR1": "This is Parquet: export as NDJSON instead.",
    **dict.fromkeys(
        (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh"),
        "This compression format is not supported (only gzip is): decompress the file first.",
    ),
}


def list_files(names: tuple[str, ...]) -> Iterator[str]:
    """Yield each file once. A directory expands to its non-hidden files, recursively and sorted by name."""
    seen_paths = set()
    for name in _expand_directories(names):
        if (path := name if name == STANDARD_INPUT else os.path.realpath(name)) not in seen_paths:
            seen_paths.add(path)
            yield name


def _expand_directories(names: tuple[str, ...]) -> Iterator[str]:
    def raise_walk_error(error: OSError) -> None:
        raise ConfigurationError(f"Cannot read the directory {error.filename}: {error.strerror}.")

    for name in names:
        if name == STANDARD_INPUT or not Path(name).is_dir():
            yield name
            continue
        for directory, subdirectories, files in os.walk(name, onerror=raise_walk_error):
            subdirectories[:] = sorted(
                subdirectory for subdirectory in subdirectories if not subdirectory.startswith(".")
            )
            yield from (str(Path(directory, file)) for file in sorted(files) if not file.startswith("."))


def read_entries(
    name: str,
    on_bytes_read: Callable[[int], object],
    on_idle: Callable[[], None],
    backslashes: Backslashes | None = None,
) -> Iterator[Entry | UnreadableEntry]:
    """Yield the entries of the file `name`. A read error becomes the last entry, and is not raised.

    `on_bytes_read` receives the size of each read. `on_idle` is called repeatedly while a pipe has no data.
    """
    line = 1
    try:
        with io.FileIO(0, closefd=False) if name == STANDARD_INPUT else io.FileIO(name) as file:
            for entry in _parse_entries(
                io.BufferedReader(_MonitoredReader(file, on_bytes_read, on_idle), CHUNK_SIZE), backslashes
            ):
                line = entry.line
                yield entry
    except EOFError, zlib.error, gzip.BadGzipFile:
        yield UnreadableEntry(line, "The gzip data after this line is corrupt or truncated.")
    except UnicodeError:
        yield UnreadableEntry(line, "The text after this line is corrupt or truncated.")
    except OSError as error:
        yield UnreadableEntry(line, f"The file cannot be read: {error.strerror}.")


def _parse_entries(binary: Any, backslashes: Backslashes | None) -> Iterator[Entry | UnreadableEntry]:
    if binary.peek(2).startswith(b"\x1f\x8b"):
        binary = io.BufferedReader(gzip.GzipFile(fileobj=binary), CHUNK_SIZE)
    first_bytes = binary.peek(8)[:8]
    if messages := [
        message
        for magic_bytes, message in _MESSAGE_BY_MAGIC_BYTES.items()
        if first_bytes.startswith(magic_bytes)
    ]:
        yield UnreadableEntry(1, messages[0])
        return
    with io.TextIOWrapper(binary, json.detect_encoding(first_bytes), "surrogateescape") as text:
        line = 1
        while (first_line := text.readline(CHUNK_SIZE)).isspace() or _COLUMN_PREAMBLE.fullmatch(first_line):
            if first_line.startswith(COPY_NULL):
                yield UnreadableEntry(line, NO_EVENT_MESSAGE)
            line += first_line.endswith("\n")
        if first_line.startswith("{") and not first_line.endswith("\n"):
            first_line += text.readline(MAX_ROW_CHARACTERS)  # a dump is recognized by its whole first row
        leading_lines, dump_entries = [first_line], None
        if LEADING_COPY_CELL.match(first_line):
            dump_entries = read_dump_entries(text, leading_lines, line)
        elif first_line.startswith("{"):
            dump_entries = read_json_entries(text, first_line, line, backslashes)
        elif first_line and not first_line.lstrip().startswith(("{", "[")):
            while (
                len(leading_lines) < _MAX_HEADER_LINES
                and leading_lines[-1].endswith("\n")
                and (next_line := text.readline(CHUNK_SIZE))
            ):
                leading_lines.append(next_line)
            dump_entries = read_dump_entries(text, leading_lines, line)
        yield from dump_entries or JsonValueReader(text, "".join(leading_lines), line)


class _MonitoredReader(io.RawIOBase):
    """Wraps `file`, and reports progress and idle time to callbacks."""

    def __init__(
        self, file: io.FileIO, on_bytes_read: Callable[[int], object], on_idle: Callable[[], None]
    ) -> None:
        self._file, self._on_bytes_read, self._on_idle = file, on_bytes_read, on_idle

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not select.select([self._file], [], [], _IDLE_INTERVAL_SECONDS)[0]:
            self._on_idle()
        self._on_bytes_read(byte_count := self._file.readinto(buffer) or 0)
        return byte_count
