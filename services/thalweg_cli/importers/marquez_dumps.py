"""Reading dumps of Marquez's `lineage_events` table. In every format, the event is the only JSON column."""

import csv
import re
from collections.abc import Iterator
from typing import TextIO

from thalweg_cli.importers.entries import TOO_LARGE_MESSAGE, Entry, UnreadableEntry, encode_text
from thalweg_schemas.limits import MAX_BODY_BYTES

MAX_ROW_CHARACTERS = 3 * MAX_BODY_BYTES  # with escapes and the other columns
_TABLE = r'(?:\S+\.)?"?lineage_events"?[ (]'
_SQL = re.compile(r"--|\\restrict |(?:SET|COPY|INSERT INTO) ")
_COPY = re.compile(rf"COPY ({_TABLE})?.*FROM stdin;")
_INSERT = re.compile(rf"INSERT INTO {_TABLE}")
_LITERAL = re.compile(r"[(,] ?'(\{[^']*+(?:''[^']*+)*+)'")
_COPY_CELL = re.compile(r'(?:^|\t)(\{"[^\t\n]*)')
_COPY_ESCAPE = re.compile(r"\\(.)")
_CONTROL_CHARACTERS = {"b": "\b", "f": "\f", "n": " ", "r": " ", "t": "\t", "v": "\v"}
_FIRST_CELL = re.compile(r'(?:^|([,;\t]) ?)"\{""|[^\s,:\[](\t)\{"')  # in CSV, or in COPY's text
LEADING_COPY_CELL = re.compile(r'\{"[^\t]*\}(?=\t[^\s,{\[\]])')  # the event, and then other columns
COPY_NULL = "\\N"
NO_EVENT_MESSAGE = "This row contains no event."

NumberedLines = Iterator[tuple[int, str | None]]  # None for a line that is too long


def read_dump_entries(
    stream: TextIO, leading_lines: list[str], line: int
) -> Iterator[Entry | UnreadableEntry] | None:
    """Return None unless the input is a dump. `leading_lines` were already read, starting at `line`."""
    if _SQL.match(leading_lines[0]):
        return _read_sql_dump(read_lines(stream, leading_lines, line))
    for index, text in enumerate(leading_lines):  # the lines before the first event are headers
        if LEADING_COPY_CELL.match(text):
            return _read_delimited_rows(read_lines(stream, leading_lines[index:], line + index), "\t")
        if cell := _FIRST_CELL.search(text):
            return _read_delimited_rows(
                read_lines(stream, leading_lines[index:], line + index), cell[1] or cell[2] or ","
            )
    return None


def _read_sql_dump(lines: NumberedLines) -> Iterator[Entry | UnreadableEntry]:
    has_events_table = is_inside_insert = False
    for line_number, line in lines:
        if copy_statement := _COPY.match(line or ""):
            has_events_table |= bool(copy_statement[1])
            for line_number, row in lines:
                if row is not None and row.rstrip() == "\\.":
                    break
                if copy_statement[1]:
                    yield _parse_copy_row(line_number, row)
            else:
                yield UnreadableEntry(line_number, "The dump is truncated: it ends inside a table.")
        elif line is None:
            yield UnreadableEntry(line_number, TOO_LARGE_MESSAGE)
        elif is_inside_insert or _INSERT.match(line):
            has_events_table, is_inside_insert = True, not line.rstrip().endswith(";")
            if literal := _LITERAL.search(line):
                yield Entry(line_number, encode_text(literal[1].replace("''", "'")))
    if is_inside_insert:
        yield UnreadableEntry(line_number, "The dump is truncated: it ends inside a statement.")
    if not has_events_table:
        yield UnreadableEntry(1, "This SQL contains no rows of the table lineage_events.")


def _read_delimited_rows(lines: NumberedLines, delimiter: str) -> Iterator[Entry | UnreadableEntry]:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    for line_number, line in lines:
        if line is None or (delimiter == "\t" and _COPY_CELL.search(line)):
            yield _parse_copy_row(line_number, line)
        elif line.strip(f"{delimiter} \n"):
            # A quoted name can contain a line break. PostgreSQL's JSON never does.
            while (
                line.count('"') % 2
                and len(line) < MAX_ROW_CHARACTERS
                and (next_line := next(lines, (0, ""))[1])
            ):
                line += next_line
            cells = next(
                csv.reader([line.replace("\n", " ").rstrip()], delimiter=delimiter, skipinitialspace=True)
            )
            event = next((cell for cell in cells if cell.startswith("{")), None)
            yield (
                Entry(line_number, encode_text(event))
                if event
                else UnreadableEntry(line_number, NO_EVENT_MESSAGE)
            )


def _parse_copy_row(line_number: int, row: str | None) -> Entry | UnreadableEntry:
    if row is None:
        return UnreadableEntry(line_number, TOO_LARGE_MESSAGE)
    if (cell := _COPY_CELL.search(row)) is None:
        return UnreadableEntry(line_number, NO_EVENT_MESSAGE)
    return Entry(
        line_number,
        encode_text(_COPY_ESCAPE.sub(lambda match: _CONTROL_CHARACTERS.get(match[1], match[1]), cell[1])),
    )


def read_lines(stream: TextIO, leading_lines: list[str], line_number: int) -> NumberedLines:
    """Yield `leading_lines`, the last of which may be partial, and then the lines of `stream`."""
    *complete_lines, line = leading_lines
    yield from enumerate(complete_lines, line_number)
    line_number += len(complete_lines)
    line += "" if line.endswith("\n") else stream.readline(MAX_ROW_CHARACTERS)
    while line:
        yield line_number, line if len(line) < MAX_ROW_CHARACTERS else None
        while line and not line.endswith("\n"):
            line = stream.readline(MAX_ROW_CHARACTERS)
        line, line_number = stream.readline(MAX_ROW_CHARACTERS), line_number + 1
