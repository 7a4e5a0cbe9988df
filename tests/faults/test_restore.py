"""G4 across restores: no sequence is reused, so every resume method returns each new event."""

import csv
import io
import json
import shutil
from contextlib import suppress

import msgspec
import pytest
from pyarrow import parquet

from tests.support.api_client import EVENTS_PATH
from tests.support.browser import (
    NO_BROWSER_REASON,
    create_signed_in_context,
    find_chromium,
    run_chromium,
    visit_view,
)
from tests.support.factories import generate_id, get_lab_path, make_lab_event
from tests.support.processes import assert_command_failed, create_clean_environ
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from thalweg_infra.backup import restore
from thalweg_infra.backup.file_format import Manifest, read_manifest, write_manifest
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.kafka.producer import OrderedProducer
from thalweg_infra.settings import Settings
from thalweg_local.stack import run_standalone_kafka
from thalweg_schemas.records.control import Restore, SequenceJump, decode_record, encode_record
from thalweg_schemas.sequences import SequenceMap
from thalweg_schemas.timestamps import get_current_time_ms

RUN_ID = generate_id()
EPOCH_MS = 1_767_225_600_000  # 2026-01-01
YEAR_MS = 365 * 86_400_000


def deliver_events(api, event_count):
    """Send one delivery for each event, so that each takes a Kafka offset, and return the served events."""
    for _ in range(event_count):
        api.deliver(make_lab_event(actor=generate_id()), get_lab_path(RUN_ID))
    return api.fetch_all_pages()[-event_count:]


def get_sequences(events):
    return [int(event["sequence"]) for event in events]


def parse_ndjson(text):
    return [json.loads(line) for line in text.splitlines()]


def delete_data_directory(stack):
    stack.up.stop()
    shutil.rmtree(stack.data_dir)


def start_and_wait_for_replay(stack, api, expected):
    stack.start()
    wait_until(lambda: api.get(EVENTS_PATH).is_success and api.count() >= len(expected), 60)
    assert api.fetch_all_pages() == expected


def restore_with_interruption_before_last_record(stack, file, monkeypatch):
    """Write everything to the real log except the record that marks the restore as done."""
    send = OrderedProducer.send

    def send_until_done(producer, messages):
        for message in messages:
            with suppress(msgspec.DecodeError):
                if isinstance(record := decode_record(message[2]), Restore) and record.done:
                    producer.flush()
                    raise InterruptedError
            send(producer, [message])

    with (
        run_standalone_kafka(Settings.load(create_clean_environ(), data_dir=str(stack.data_dir))) as settings,
        monkeypatch.context() as patch,
        file.open("rb") as source,
    ):
        patch.setattr(OrderedProducer, "send", send_until_done)
        with pytest.raises(InterruptedError):
            restore.restore_backup(settings, source, lambda *_: None)


def rewrite_manifest(file, **changes):
    with file.open("rb") as source:
        manifest, batches = read_manifest(source), source.read()
    with file.open("wb") as output:
        write_manifest(output, msgspec.structs.replace(manifest, **changes))
        output.write(batches)


def assert_every_reader_resumes(stack, api, since, cursor, checkpoint, expected):
    assert api.fetch_all_pages(_cursor=cursor, _take=2) == expected
    for resume_options in ({"since": since}, {"headers": {"Last-Event-ID": since}}):
        with api.subscribe(**resume_options) as stream:
            assert stream.read_events(len(expected)) == expected
    assert parse_ndjson(stack.run_cli("export", "--since", since, *api.cli_flags).stdout) == expected
    shutil.copy(checkpoint, copy := checkpoint.with_suffix(".copy"))
    command = "tail", "--checkpoint", str(copy), *api.cli_flags
    with stack.start_cli(*command) as tail:
        assert [json.loads(tail.stdout.readline()) for _ in expected] == expected
        wait_until(lambda: expected[-1]["sequence"] in copy.read_text())
    assert stack.run_cli(*command, "--no-follow").stdout == ""
    shutil.copy(checkpoint, copy)
    assert parse_ndjson(stack.run_cli(*command, "--no-follow").stdout) == expected


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """A stack, a client and a path for backups. A test must leave the stack running."""
    directory = tmp_path_factory.mktemp("restore")
    with Stack(directory) as stack:
        yield stack, stack.create_workspace(), directory / "thalweg.backup"


@pytest.mark.timeout(600)
def test_readers_resume_after_each_restore_and_no_sequence_is_reused(deployment, tmp_path, monkeypatch):
    stack, api, file = deployment
    backed_up_events = deliver_events(api, 3)
    backed_up_cursor = api.read(EVENTS_PATH, _take=2)["pagination"]["nextCursor"]
    stack.run_cli("backup", str(file))
    checkpoint = tmp_path / "checkpoint"

    # The second iteration restores the same backup again, and loses a log that already had a jump.
    lost_events = deliver_events(api, 5)
    for is_interrupted in (False, True):
        cursor = api.read(EVENTS_PATH, _take=api.count() - 1)["pagination"]["nextCursor"]
        stack.run_cli("tail", "--checkpoint", str(checkpoint), "--no-follow", *api.cli_flags)
        since = lost_events[-1]["sequence"]
        delete_data_directory(stack)
        if is_interrupted:
            restore_with_interruption_before_last_record(stack, file, monkeypatch)
        output = stack.run_cli("restore", str(file)).stdout
        start_and_wait_for_replay(stack, api, backed_up_events)

        with api.subscribe(since=since) as stream:
            new_events = deliver_events(api, 7)
            assert min(get_sequences(new_events)) > int(since)
            assert stream.read_events(7) == new_events
        assert f"sequences from {new_events[0]['sequence']} " in output
        assert_every_reader_resumes(stack, api, since, cursor, checkpoint, new_events)
        assert api.fetch_all_pages(_cursor=backed_up_cursor, _take=2) == [backed_up_events[-1], *new_events]
        lost_events = new_events

    # A backup of a restored log keeps its jumps.
    stack.run_cli("backup", str(file))
    lost_status = api.deliver(body := make_lab_event(), get_lab_path(RUN_ID))
    delete_data_directory(stack)
    stack.run_cli("restore", str(file))
    start_and_wait_for_replay(stack, api, [*backed_up_events, *new_events])
    resent_status = api.deliver(body, get_lab_path(RUN_ID))
    assert int(resent_status["sequences"][0]) > int(lost_status["sequences"][0])
    # An id that is equal in two logs would depend only on the body, and so would reveal masked values.
    assert (
        resent_status["sha256"] == lost_status["sha256"]
        and resent_status["delivery_id"] != lost_status["delivery_id"]
    )

    expected = api.fetch_all_pages()
    stack.up.stop()
    shutil.rmtree(stack.data_dir / "clickhouse")
    start_and_wait_for_replay(stack, api, expected)
    assert "Traceback" not in stack.up.output


@pytest.fixture(scope="module")
def large_events(deployment):
    """Events with consecutive 19-digit sequences, which a double cannot tell apart."""
    stack, api, file = deployment
    stack.run_cli("backup", str(file))
    with file.open("rb") as source:
        manifest = read_manifest(source)
    jump = SequenceJump(manifest.end_offsets, 900_000_000_000_000)
    rewrite_manifest(file, control=[*manifest.control, encode_record(jump)])
    expected = api.fetch_all_pages()
    delete_data_directory(stack)
    stack.run_cli("restore", str(file))
    start_and_wait_for_replay(stack, api, expected)
    status = api.deliver(
        [make_lab_event(operation=f"step-{index}") for index in range(70)], get_lab_path(RUN_ID)
    )
    events = api.fetch_all_pages()[-70:]
    assert [event["sequence"] for event in events] == status["sequences"]
    assert {len(sequence) for sequence in status["sequences"]} == {19}
    return events


@pytest.mark.timeout(300)
def test_exports_and_sql_keep_19_digit_sequences_exact(deployment, large_events, tmp_path):
    stack, api, _ = deployment
    since, expected = large_events[0]["sequence"], get_sequences(large_events[1:])
    for name in ("events.csv", "events.parquet"):
        stack.run_cli("export", "--since", since, "--output", str(tmp_path / name), *api.cli_flags)
    assert get_sequences(csv.DictReader(io.StringIO((tmp_path / "events.csv").read_text()))) == expected
    assert parquet.read_table(tmp_path / "events.parquet")["sequence"].to_pylist() == expected

    query = f"SELECT sequence FROM events WHERE sequence > {since} ORDER BY sequence"
    assert get_sequences(json.loads(stack.run_cli("sql", query, "--format", "json").stdout)) == expected
    for output_format in ("csv", "table"):
        assert [
            *map(int, stack.run_cli("sql", query, "--format", output_format).stdout.split()[1:])
        ] == expected


@pytest.mark.timeout(300)
@pytest.mark.skipif(not find_chromium(), reason=NO_BROWSER_REASON)
def test_live_view_resumes_from_19_digit_sequence(deployment, large_events):
    stack, api, _ = deployment
    with run_chromium() as browser:
        page = create_signed_in_context(browser, stack.url, api.token).new_page()
        with page.expect_request("**/stream?*") as request:
            visit_view(page, "live", w=api.workspace)
        assert f"since={large_events[-1]['sequence']}" in request.value.url
        assert page.locator("li.event").count() == 50

        (new_event,) = deliver_events(api, 1)
        page.locator("li.event").nth(50).wait_for()
        page.locator("li.event summary").first.click()
        assert f'"{new_event["sequence"]}"' in page.locator("li.event pre").inner_text()
        page.click("#pause")
        with page.expect_request("**/stream?*") as request:
            page.click("#pause")
        assert f"since={new_event['sequence']}" in request.value.url


def test_restore_fails_if_clock_is_before_backup(tmp_path):
    with (file := tmp_path / "thalweg.backup").open("wb") as output:
        write_manifest(output, Manifest("id", get_current_time_ms() + 3_600_000, {0: 0}, [], []))
    stack = Stack(tmp_path)
    assert_command_failed(stack.run_cli("restore", str(file), check=False), "clock")
    assert not stack.data_dir.exists()


def test_logical_offset_is_100_000_for_each_second_since_2026():
    manifest = Manifest("id", EPOCH_MS + 5_000, {0: 7, 1: 0}, [], [])
    assert restore.compute_sequence_jump(manifest, EPOCH_MS + 60_000) == SequenceJump({0: 7, 1: 0}, 6_000_000)


def test_logical_offset_advances_with_clock_if_backup_is_ahead_of_clock():
    earlier_jump = SequenceJump({0: 2}, 10**14)
    manifest = Manifest("id", EPOCH_MS + YEAR_MS, {0: 7}, [encode_record(earlier_jump)], [])
    first, second = (
        restore.compute_sequence_jump(manifest, manifest.created_ms + elapsed_ms) for elapsed_ms in (0, 1_000)
    )
    assert first.logical_offset > SequenceMap([earlier_jump]).get_logical_offset(0, 6)
    assert second.logical_offset == first.logical_offset + 100_000


def test_restore_fails_if_sequences_could_exceed_63_bits():
    manifest = Manifest("id", EPOCH_MS, {0: 0}, [], [])
    assert restore.compute_sequence_jump(manifest, EPOCH_MS + 290 * YEAR_MS).logical_offset * 10_000 < 2**63
    with pytest.raises(ConfigurationError, match="63 bits"):
        restore.compute_sequence_jump(manifest, EPOCH_MS + 293 * YEAR_MS)
