"""Every supported input format yields the same events."""

import csv
import gzip
import io
import json
import random
from contextlib import closing
from hashlib import sha256

import psutil
import pytest

from tests.support.factories import make_dataset, make_run_event
from tests.support.jsonb import format_as_jsonb
from thalweg_cli.importers import json_values
from thalweg_cli.importers.entries import Entry, UnreadableEntry
from thalweg_cli.importers.files import list_files, read_entries
from thalweg_cli.importers.occurrences import OccurrenceCounter
from thalweg_cli.importers.requests import classify_entry

EVENTS = [
    make_run_event(inputs=[make_dataset(name)]) for name in ('a "b" \\n', "it's\t{[,\n", "größe\u2028名")
]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
NDJSON = "".join(f"{line}\n" for line in LINES)
COPY_ROWS = "".join(f"2026-01-01\t{line.replace(chr(92), chr(92) * 2)}\t\\N\n" for line in LINES)
LITERALS = [f"('2026-01-01', '{line.replace(chr(39), chr(39) * 2)}', NULL)" for line in LINES]


def format_csv(*header, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([*header, *(["2026", line, "a\nb"] for line in LINES)])
    return text.getvalue()


CONTENT_BY_FORMAT = {
    "lines": NDJSON,
    "no last newline": NDJSON.rstrip("\n"),
    "windows": "\ufeff" + NDJSON.replace("\n", "\r\n\r\n"),
    "concatenated with byte order marks": "".join(f"\ufeff{line}\n" for line in LINES),
    "utf-16": NDJSON.encode("utf-16"),
    "gzip in parts": b"".join(gzip.compress(f"{line}\n".encode()) for line in LINES),
    "array": json.dumps(EVENTS),
    "indented array": json.dumps(EVENTS, indent=2),
    "indented objects": "\n".join(json.dumps(event, indent="\t") for event in EVENTS),
    "objects with nothing between": "".join(LINES),
    "pg_dump": '--\n-- PostgreSQL database dump\nCOPY public.jobs (a) FROM stdin;\n{"a": 1}\n\\.\n'
    f"COPY public.lineage_events (event_time, event, run_uuid) FROM stdin;\n{COPY_ROWS}\\.\n",
    "pg_dump with inserts": "".join(f"INSERT INTO public.lineage_events VALUES {row};\n" for row in LITERALS),
    "one insert": "INSERT INTO lineage_events VALUES\n\t" + ",\n\t".join(LITERALS) + ";\n",
    "copy": COPY_ROWS,
    "csv": format_csv(["event_time", "event", "job_name"]),
    "csv under a title": format_csv(["Export of Monday"], [], ["Event Time", "Event", "Job", ""]),
    "csv with semicolons and no header": format_csv(delimiter=";"),
    "rows as json": json.dumps([{"event_time": "2026", "event": event} for event in EVENTS]),
    "rows as json text": json.dumps([{"event": line} for line in LINES]),
}


@pytest.fixture
def read_items(tmp_path):
    def read_content(content, backslashes=None):
        (file := tmp_path / "events").write_bytes(content if isinstance(content, bytes) else content.encode())
        items = read_entries(str(file), lambda _: None, lambda: None, backslashes)
        with closing(OccurrenceCounter()) as counter:
            return [
                classify_entry(entry, None, counter) if isinstance(entry, Entry) else entry for entry in items
            ]

    return read_content


@pytest.mark.parametrize("file_format", CONTENT_BY_FORMAT)
def test_each_format_yields_same_single_line_events(read_items, file_format):
    items = read_items(CONTENT_BY_FORMAT[file_format])
    assert [json.loads(event) for event in items] == EVENTS
    assert not any(b"\n" in event for event in items)


@pytest.mark.parametrize("seed", range(20))
def test_chunk_size_does_not_change_parsed_values(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(json_values, "CHUNK_SIZE", rng.randrange(4, 600))
    text, expected = "", []
    for event in rng.choices(EVENTS, k=20):
        text += rng.choice(["", " ", "\n", "\n\n"])
        opening, closing = rng.choice([("", ""), ("[", "]")])
        expected.append((text.count("\n") + 1, event))
        text += opening + json.dumps(event, indent=rng.choice([None, 1])) + closing
    stream = io.StringIO(text)
    items = json_values.JsonValueReader(stream, stream.readline(json_values.CHUNK_SIZE), 1)
    assert [(line, json.loads(value)) for line, value in items] == expected


@pytest.mark.parametrize(
    "invalid_line", ['{"a": "b', '{"a": {', "INFO started", '{"a": 1,}', '{"a":' * 5_000]
)
def test_invalid_line_is_reported_and_other_lines_are_read(read_items, invalid_line):
    first, unreadable, *rest = read_items("\n".join([LINES[0], invalid_line, *LINES[1:]]))
    assert [json.loads(event) for event in (first, *rest)] == EVENTS
    assert unreadable.line == 2


def test_comment_before_array_is_reported_and_items_are_read(read_items):
    unreadable, *rest = read_items("// from Monday\n" + CONTENT_BY_FORMAT["indented array"])
    assert (unreadable.line, [json.loads(event) for event in rest]) == (1, EVENTS)


def test_invalid_array_item_is_reported_and_other_items_are_read(read_items):
    text = json.dumps([EVENTS[0], EVENTS[1] | {"x": "HERE"}, EVENTS[2]], indent=2).replace('"HERE"', "oops")
    first, unreadable, last = read_items(text)
    assert [json.loads(first), json.loads(last)] == [EVENTS[0], EVENTS[2]]
    assert f"on line {text[: text.index('oops')].count(chr(10)) + 1}" in unreadable.message


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (json.dumps(EVENTS)[:-1], "truncated"),
        (json.dumps(EVENTS)[:-9], "Not valid JSON"),
        (gzip.compress(NDJSON.encode())[:-9], "truncated"),
        (CONTENT_BY_FORMAT["pg_dump"].removesuffix("\\.\n"), "truncated"),
        ("-- another dump\n", "lineage_events"),
        (b"PGDMP\x01", "pg_restore"),
        (b"PK\x03\x04", "zip"),
        (json.dumps({"a": "x" * 2**24}), "8 MiB"),
        ('{"type": "lineage", "operation": "mix"}', "--run"),
    ],
    ids=lambda value: repr(value[:3]),
)
def test_unreadable_input_reports_cause(read_items, content, expected_message):
    last = read_items(content)[-1]
    assert isinstance(last, UnreadableEntry)
    assert expected_message in last.message


def test_directory_is_listed_in_order_without_hidden_files(tmp_path):
    for name in ("b/1.json", "a.json", ".DS_Store", ".git/config", "b/0"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list(list_files((str(tmp_path),))) == [
        str(tmp_path / name) for name in ("a.json", "b/0", "b/1.json")
    ]


def test_file_that_is_named_twice_is_listed_once(tmp_path):
    (file := tmp_path / "a.json").touch()
    (tmp_path / "link.json").symlink_to(file)
    assert list(list_files((str(tmp_path), str(file)))) == [str(file)]


def create_events(*names):
    return [make_run_event(inputs=[make_dataset(name)]) for name in names]


def format_column(events, *, is_copy, row="{}"):
    text = "".join(f"{row.replace('{}', format_as_jsonb(event))}\n" for event in events)
    return text.replace("\\", "\\\\") if is_copy else text


@pytest.mark.parametrize("row", ["{}", '{"event_time":"2026","event":{}}'], ids=["column", "row_to_json"])
@pytest.mark.parametrize("is_copy", [True, False], ids=["copy", "psql -At"])
@pytest.mark.parametrize("unambiguous_index", range(5))
def test_one_unambiguous_line_decides_how_whole_event_column_is_read(
    read_items, row, is_copy, unambiguous_index
):
    events = create_events("plain", "a\nb" if is_copy else "C:\\new", "\\\\host\\temp", "größe")
    events.insert(unambiguous_index, *create_events('"quoted"'))
    assert [
        json.loads(event) for event in read_items(format_column(events, is_copy=is_copy, row=row))
    ] == events


@pytest.mark.parametrize("name", ["C:\\data", "ends with \\", "\\u00e9", "a\\/b", "a\nb"])
def test_jsonb_line_that_copy_cannot_have_written_is_read_as_json(read_items, name):
    events = create_events("C:\\new", name)
    assert [json.loads(event) for event in read_items(format_column(events, is_copy=False))] == events


@pytest.mark.parametrize("separators", [None, (",", ":")])
@pytest.mark.parametrize("sort_keys", [False, True])
def test_ndjson_that_postgresql_did_not_print_is_never_ambiguous(read_items, separators, sort_keys):
    events = create_events("C:\\new", "\\\\\\\\host")
    text = "\n".join(json.dumps(event, separators=separators, sort_keys=sort_keys) for event in events)
    assert [json.loads(event) for event in read_items(text)] == events


def test_ambiguous_lines_are_rejected_and_other_lines_are_read(read_items):
    events = create_events("plain", "a\nb", "other")
    first, unreadable, last = read_items("\n" + format_column(events, is_copy=True))
    assert [json.loads(first), json.loads(last)] == events[::2]
    assert unreadable.line == 3
    assert "\\copy" in unreadable.message and "--backslashes" in unreadable.message


@pytest.mark.parametrize(("backslashes", "expected"), [("copy", "C:\new"), ("json", "C:\\new")])
def test_backslashes_option_decides_ambiguous_lines(read_items, backslashes, expected):
    (event,) = read_items(format_column(create_events("C:\\new"), is_copy=False), backslashes)
    assert json.loads(event)["inputs"] == [make_dataset(expected)]


@pytest.mark.parametrize("header", ["", "event\tjob_name\n"])
def test_copy_rows_that_start_with_event_column_are_unescaped(read_items, header):
    events = create_events("a\nb", "C:\\data")
    text = header + format_column(events, is_copy=True, row="{}\tload")
    assert [json.loads(event) for event in read_items(text)] == events


def test_event_column_with_header_null_and_long_first_line_is_read(read_items):
    events = create_events("a\nb" * 100_000, '"quoted"')
    items = read_items("event\n\\N\n" + format_column(events, is_copy=True).replace("\n", "\n\\N\n", 1))
    assert [json.loads(event) for event in items[1::2]] == events
    assert items[::2] == [UnreadableEntry(line, "This row contains no event.") for line in (2, 4)]


def test_occurrence_counter_memory_does_not_grow_with_input():
    process = psutil.Process()
    with closing(OccurrenceCounter()) as counter:
        baseline_bytes = process.memory_info().rss
        assert not any(counter.add(sha256(b"%d" % index).digest()) for index in range(300_000))
        assert process.memory_info().rss - baseline_bytes < 6 * 2**20  # the keys alone take 9 MiB
        assert [counter.add(sha256(b"0").digest()) for _ in range(2)] == [1, 2]
