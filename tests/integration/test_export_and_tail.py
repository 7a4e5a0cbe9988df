"""The `export` and `tail` commands."""

import csv
import gzip
import io
import json
import signal
from datetime import UTC, datetime

import pytest
from pyarrow import parquet

from tests.support.api_client import BATCH_PATH
from tests.support.factories import generate_id, get_lab_path, make_lab_event, make_run_event
from tests.support.waiting import wait_until

RUN_ID = generate_id()


@pytest.fixture(scope="module")
def populated_api(stack):
    api = stack.create_workspace()
    api.deliver([make_run_event() for _ in range(1_200)], BATCH_PATH)
    edge_case_event = make_lab_event(
        operation='=HYPERLINK("x")\n', type="audit", timestamp="0001-01-01t05:00+05"
    )
    api.deliver([make_lab_event(), edge_case_event], get_lab_path(RUN_ID))
    return api


def parse_ndjson(text):
    return [json.loads(line) for line in text.splitlines()]


def test_ndjson_export_equals_served_events(stack, populated_api, tmp_path):
    events = populated_api.fetch_all_pages(_take=1000)
    stack.run_cli("export", "-o", str(output_file := tmp_path / "events.ndjson.gz"), *populated_api.cli_flags)
    assert parse_ndjson(gzip.decompress(output_file.read_bytes())) == events
    for flags, expected in (
        (["--run", RUN_ID], events[-2:]),
        (["--type", "audit"], events[-1:]),
        (["--since", events[99]["sequence"]], events[100:]),
    ):
        assert parse_ndjson(stack.run_cli("export", *flags, *populated_api.cli_flags).stdout) == expected


def test_csv_and_parquet_contain_every_event_and_csv_escapes_formulas(stack, populated_api, tmp_path):
    events = populated_api.fetch_all_pages(_take=1000)
    csv_rows = list(
        csv.DictReader(
            io.StringIO(stack.run_cli("export", "--format", "csv", *populated_api.cli_flags).stdout)
        )
    )
    stack.run_cli(
        "export", "--output", str(output_file := tmp_path / "events.parquet"), *populated_api.cli_flags
    )
    parquet_rows = parquet.read_table(output_file).to_pylist()

    for rows in (csv_rows, parquet_rows):
        assert [(str(row["sequence"]), json.loads(row["inputs"])) for row in rows] == [
            (event["sequence"], event["inputs"]) for event in events
        ]
    assert (csv_rows[-1]["operation"], parquet_rows[-1]["operation"]) == (
        '\'=HYPERLINK("x")\n',
        '=HYPERLINK("x")\n',
    )
    assert parquet_rows[0]["timestamp"] == datetime(2026, 3, 4, 5, 6, 7, 123_000, UTC)
    assert parquet_rows[-1]["timestamp"] == datetime(1, 1, 1, tzinfo=UTC)


def test_failed_export_preserves_existing_file(stack, populated_api, tmp_path):
    (output_file := tmp_path / "events.csv").write_text("previous")
    assert (
        stack.run_cli(
            "export", "-o", str(output_file), "--run", "x", *populated_api.cli_flags, check=False
        ).returncode
        == 78
    )
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(output_file, "previous")]


def test_tail_survives_server_restart_and_resumes_from_checkpoint(stack, api, tmp_path):
    server, checkpoint_file = stack.start_server("read"), tmp_path / "checkpoint"
    command = (
        "tail",
        "--type",
        "lineage",
        "--checkpoint",
        str(checkpoint_file),
        "--url",
        server.url,
        "--token",
        api.token,
    )
    api.deliver([make_lab_event(), make_lab_event(type="audit"), make_lab_event()], get_lab_path(RUN_ID))
    with stack.start_cli(*command) as tail:
        output_lines = [tail.stdout.readline() for _ in range(2)]
        server.stop(signal.SIGKILL)
        api.deliver(make_run_event())
        server = stack.start_server("read", port=server.port)
        output_lines.append(tail.stdout.readline())
        wait_until(lambda: json.loads(output_lines[-1])["sequence"] in checkpoint_file.read_text())
        tail.terminate()
        assert (tail.wait(10), tail.stdout.read()) == (0, "")

    api.deliver(make_run_event())
    for _ in range(2):
        output_lines += stack.run_cli(*command, "--no-follow").stdout.splitlines()
    assert [json.loads(line) for line in output_lines] == api.fetch_all_pages(type="lineage")
    assert "other filters" in stack.run_cli(*command, "--run", RUN_ID, check=False).stderr
    server.stop()


def test_tail_text_prints_one_line_per_event_and_exits_on_revocation(stack, populated_api):
    reader = stack.create_member(populated_api.workspace, "viewer")
    with stack.start_cli("tail", "--run", RUN_ID, "--format", "text", *reader.cli_flags) as tail:
        assert "source:A1 -> channel:0" in tail.stdout.readline()
        assert '=HYPERLINK("x")\\n' in tail.stdout.readline()
        stack.run_cli("token", "revoke", reader.token)
        assert tail.wait(20) == 78
        assert "revoked" in tail.stderr.read()
