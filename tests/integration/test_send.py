"""The `send` and `demo` commands."""

import json
import shlex
import signal

from tests.support.factories import (
    generate_id,
    get_lab_path,
    get_snapshot_path,
    make_lab_event,
    make_run_event,
    to_original_event,
)
from tests.support.jsonb import format_as_jsonb
from tests.support.processes import find_free_port
from tests.support.waiting import wait_until


def to_ndjson(*events):
    return "".join(f"{event if isinstance(event, str) else json.dumps(event)}\n" for event in events)


def test_send_counts_results_and_reports_file_line_and_cause(stack, api, tmp_path):
    valid_events = [make_run_event() for _ in range(3)]
    deeply_nested = '{"eventTime":' * 300 + "1" + "}" * 300
    (input_file := tmp_path / "events.ndjson").write_text(
        to_ndjson(
            valid_events[0],
            "",
            make_run_event("no-uuid"),
            valid_events[0],
            "{oops",
            valid_events[1],
            deeply_nested,
            valid_events[2],
        )
    )

    result = stack.run_cli("send", str(tmp_path), "--provider", "backfill", *api.cli_flags, check=False)

    assert (result.returncode, result.stdout) == (1, "3 accepted, 1 duplicate, 3 rejected.\n")
    errors_by_line = dict(
        line.removeprefix(f"{input_file}:").split(": ", 1) for line in result.stderr.splitlines()
    )
    assert errors_by_line.keys() == {"3", "5", "7"}
    assert "/run/runId" in errors_by_line["3"]
    assert "Not valid JSON" in errors_by_line["5"]
    assert "200 levels" in errors_by_line["7"]
    assert [to_original_event(event) for event in api.fetch_all_pages()] == valid_events
    assert api.count("/v1/runs", provider_key="backfill") == 3


def test_send_prints_recovery_command_for_lenient_mode(stack, api, tmp_path):
    legacy_event = make_run_event(without=["schemaURL"], eventTime="2021-11-03T10:53:52")
    (input_file := tmp_path / "my events.json").write_text(
        json.dumps([make_run_event(), {}, legacy_event, legacy_event | {"job": 5}])
    )
    strict_result = stack.run_cli("send", str(input_file), "--workspace", api.workspace, check=False)
    assert "would accept 1 of the rejected" in strict_result.stderr

    update_command, resend_command = (
        shlex.split(command)[1:] for command in strict_result.stderr.splitlines()[-1].split(" && ")
    )
    stack.run_cli(*update_command)
    lenient_result = stack.run_cli(*resend_command, check=False)

    assert lenient_result.stdout.startswith("1 accepted, 1 duplicate, 2 rejected")
    assert "To recover" not in lenient_result.stderr
    assert to_original_event(api.fetch_all_pages()[-1]) == legacy_event


def test_recovery_command_omits_token(stack, api):
    result = stack.run_cli(
        "send", *api.cli_flags, stdin=to_ndjson(make_run_event(without=["producer"])), check=False
    )
    assert "--lenient" in result.stderr
    assert api.token not in result.stderr


def test_send_is_idempotent_after_interruption(stack, api):
    run_id = generate_id()
    events = [
        make_run_event(),
        make_lab_event(),
        make_lab_event(),
        make_run_event(),
        make_lab_event(),
        make_run_event(),
    ]
    with stack.start_cli("send", "--run", run_id, *api.cli_flags) as process:
        process.stdin.write(to_ndjson(*events[:4]))
        process.stdin.flush()
        wait_until(lambda: api.count() == 4)  # `send` flushes without waiting for EOF on stdin.
        process.send_signal(signal.SIGINT)
        assert process.wait(10) != 0

    result = stack.run_cli("send", "--run", run_id, *api.cli_flags, stdin=to_ndjson(*events))

    assert result.stdout == "2 accepted, 4 duplicate, 0 rejected.\n"
    assert [event["operation"] == "aspirate" for event in api.fetch_all_pages()] == [
        "type" in event for event in events
    ]


def test_send_preserves_order_across_batches(stack, api):
    events = [make_run_event(padding="x" * 3_000) for _ in range(2_000)]
    assert stack.run_cli("send", *api.cli_flags, stdin=json.dumps(events)).stdout.startswith("2,000 accepted")
    assert [event["runId"] for event in api.fetch_all_pages(_take=1000)] == [
        event["run"]["runId"] for event in events
    ]


def test_unreachable_url_or_invalid_token_prints_one_line_error(stack, api):
    ndjson = to_ndjson(make_run_event())
    unreachable = stack.run_cli(
        "send", "--url", f"http://127.0.0.1:{find_free_port()}", "--token", "x", stdin=ndjson, check=False
    )
    unauthorized = stack.run_cli("send", "--url", stack.url, "--token", "x", stdin=ndjson, check=False)
    assert [(result.returncode, result.stderr.count("\n")) for result in (unreachable, unauthorized)] == [
        (69, 1),
        (78, 1),
    ]
    assert "No response from Thalweg" in unreachable.stderr and "not valid" in unauthorized.stderr


def test_export_piped_to_send_copies_workspace(stack, api):
    run_id, snapshot_only_run_id, target_api = generate_id(), generate_id(), stack.create_workspace()
    api.deliver(json.dumps(make_run_event(n="N")).replace('"N"', "0.12345678901234567890123").encode())
    api.deliver(
        [make_lab_event(), make_lab_event(), make_lab_event(operation="dispense")], get_lab_path(run_id)
    )
    api.deliver(make_run_event(without=["inputs", "run", "eventType"]))
    for snapshot_run_id in (run_id, snapshot_only_run_id):
        api.deliver(
            {"labware_context": {"source": {"barcode": snapshot_run_id}}},
            get_snapshot_path(snapshot_run_id),
            method="PUT",
        )

    exported = stack.run_cli("export", "--original", *api.cli_flags).stdout
    assert [stack.run_cli("send", *target_api.cli_flags, stdin=exported).stdout for _ in range(2)] == [
        "7 accepted, 0 duplicate, 0 rejected.\n",
        "2 accepted, 5 duplicate, 0 rejected.\n",  # Snapshots are never deduplicated.
    ]

    def fetch_content(client):
        server_fields = ("id", "sequence", "deliveryId", "createdAt")
        events = [
            {name: value for name, value in event.items() if name not in server_fields}
            for event in client.fetch_all_pages()
        ]
        return (
            events,
            client.fetch_all_pages("/v1/lineage/snapshots", _take=1),
            client.fetch_all_pages("/v1/runs"),
        )

    assert fetch_content(target_api) == fetch_content(api)
    assert len(fetch_content(target_api)[1]) == 2
    assert "0.12345678901234567890123" in target_api.get("/v1/lineage/events").text


def test_demo_creates_traceable_platform_and_lab_lineage(stack, api):
    output = stack.run_cli("demo", "--days", "10", "--workspace", api.workspace).stdout
    initial_count = api.count()
    traces = [
        stack.run_cli(*shlex.split(line)[1:]).stdout
        for line in output.splitlines()
        if "thalweg trace" in line
    ]

    assert "shop.public.refunds" in traces[0] and "exports/board_report.csv.revenue" in traces[1]
    assert "SMP-" in traces[2] and ":B1" not in traces[2]
    assert api.count("/v1/runs", state="FAIL") == 2
    assert len(api.get_detail("datasets", "analytics.raw.orders", "snowflake://shop")["schemaHistory"]) == 2
    assert stack.query_view(api, "deliveries", "DISTINCT state, toString(warnings)") == [("projected", "[]")]
    with stack.start_cli("demo", "--days", "10", "--follow", *api.cli_flags) as process:
        assert "Added 2 " in process.stdout.readline()  # Only the two snapshots are not duplicates.
        wait_until(lambda: api.count() >= initial_count + 2)


def test_lab_events_are_deduplicated_by_content_and_occurrence(stack, api, tmp_path):
    run_id = generate_id()
    mix_event, move_event, add_event = (
        make_lab_event(operation=name, extras={"volume": 10.0}) for name in ("mix", "move", "add")
    )

    def run_send(*files, stdin=""):
        return stack.run_cli("send", *map(str, files), "--run", run_id, *api.cli_flags, stdin=stdin).stdout

    assert (
        run_send(stdin=json.dumps([mix_event, mix_event, move_event]))
        == "3 accepted, 0 duplicate, 0 rejected.\n"
    )
    assert (
        run_send(stdin=to_ndjson(add_event, mix_event, mix_event, move_event))
        == "1 accepted, 3 duplicate, 0 rejected.\n"
    )
    reformatted = json.dumps([add_event, mix_event, mix_event, move_event], indent=2, sort_keys=True).replace(
        "10.0", "10"
    )
    assert run_send(stdin=reformatted) == "0 accepted, 4 duplicate, 0 rejected.\n"

    # Occurrences are counted across files, and a file that is passed twice is read once.
    (tmp_path / "a.json").write_text(to_ndjson(mix_event, mix_event))
    (tmp_path / "b.json").write_text(to_ndjson(mix_event, move_event))
    assert run_send(tmp_path, tmp_path / "a.json") == "1 accepted, 3 duplicate, 0 rejected.\n"
    assert run_send(tmp_path / "b.json") == "0 accepted, 2 duplicate, 0 rejected.\n"
    assert [event["operation"] for event in api.fetch_all_pages()] == ["mix", "mix", "move", "add", "mix"]


def test_reformatted_lab_event_stays_rejected(stack, api):
    invalid_event = make_lab_event(runId=generate_id(), timestamp="yesterday")
    for text in (json.dumps(invalid_event), json.dumps(invalid_event, sort_keys=True)):
        result = stack.run_cli("send", *api.cli_flags, stdin=text, check=False)
        assert result.stdout == "0 accepted, 0 duplicate, 1 rejected.\n"
        assert "timestamp" in result.stderr


def test_ambiguous_event_column_requires_backslashes_option(stack, api):
    event = make_run_event(job={"namespace": "nightly", "name": "first\nsecond"})
    dump = to_ndjson(format_as_jsonb(event).replace("\\", "\\\\"))

    result = stack.run_cli("send", *api.cli_flags, stdin=dump, check=False)
    assert (result.returncode, api.count()) == (1, 0)
    assert "--backslashes copy" in result.stderr

    stack.run_cli("send", "--backslashes", "copy", *api.cli_flags, stdin=dump)
    assert [to_original_event(served_event) for served_event in api.fetch_all_pages()] == [event]
