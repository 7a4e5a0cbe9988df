"""Operations: status, metrics, graceful shutdown, recovery and backups."""

import json
import os
import shutil
import signal
import stat
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api_client import BATCH_PATH, DELIVERIES_PATH, EVENTS_PATH, get_error
from tests.support.factories import generate_id, get_lab_path, make_lab_event, make_run_event
from tests.support.processes import assert_command_failed, create_clean_environ, has_exited, suspend_process
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from tests.support.writers import assert_each_once, wait_until_projected, write_continuously
from thalweg_infra.backup import restore
from thalweg_infra.settings import Settings
from thalweg_local.stack import run_standalone_kafka


def fetch_metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name.removeprefix("thalweg_"), *sorted(sample.labels.values())): sample.value
        for family in families
        for sample in family.samples
    }


def test_status_and_metrics_report_lag_and_producers_during_clickhouse_outage(stack, api):
    scraper = stack.create_member(api.workspace, "viewer", scopes=("metrics",))
    partition = str(stack.get_partition(api))
    api.deliver([make_run_event(), {}, {}], BATCH_PATH, provider_key="dbt")
    assert fetch_metrics(scraper)["producer_items_total", "dbt", api.workspace] == 3
    received_at = api.deliver(make_run_event(), provider_key="dbt")["received_at"]
    output = stack.run_cli("status", *api.cli_flags).stdout
    assert "Lag        none" in output
    assert output.splitlines()[-1].split()[:4] == ["dbt", received_at, "4", "2"]

    with suspend_process(stack.get_child("clickhouse")):
        for _ in range(3):
            api.send_body(make_run_event())
        result = stack.run_cli("status", "--format", "json", *api.cli_flags, check=False)
        metrics = fetch_metrics(scraper)
    status = json.loads(result.stdout)
    assert (result.returncode, status["clickhouse_up"], status["waiting_delivery_count"]) == (1, False, 3)
    assert 0 < status["oldest_waiting_seconds"] < metrics["oldest_unprojected_seconds", partition]
    assert metrics["lag_deliveries", partition] == 3
    assert (metrics[("clickhouse_up",)], metrics[("kafka_up",)]) == (0, 1)
    assert metrics["producer_rejected_items_total", "dbt", api.workspace] == 2
    wait_until(lambda: fetch_metrics(scraper)["lag_deliveries", partition] == 0)


def test_sigterm_completes_in_flight_requests_and_closes_streams(stack, api):
    server = stack.start_server("ingest", "read")
    client = stack.create_client(api.token, url=server.url)
    with client.subscribe() as subscription, write_continuously(client) as acknowledged:
        wait_until(lambda: len(acknowledged) > 50)
        assert server.stop(signal.SIGTERM) == 0
        streamed = list(subscription)  # Raises unless the stream is closed cleanly.
    wait_until_projected(api)
    events = api.fetch_all_pages(_take=1000)
    assert_each_once(events, acknowledged)
    assert {event["deliveryId"] for event in events} == {delivery_id for *_, delivery_id in acknowledged}
    assert streamed == events[: len(streamed)]
    assert server.output == ""


@contextmanager
def stop_clickhouse(stack):
    """Kill ClickHouse, and suspend the supervisor so that it restarts ClickHouse only after the context."""
    with suspend_process(psutil.Process(stack.up.popen.pid)):
        server = stack.get_child("clickhouse")
        server.kill()
        wait_until(lambda: has_exited(server))
        yield


def test_clickhouse_restored_to_older_state_is_backfilled(stack, api, tmp_path):
    data_directory = stack.data_dir / "clickhouse" / "data"
    api.deliver(make_run_event())
    with stop_clickhouse(stack):
        shutil.copytree(data_directory, tmp_path / "older", symlinks=True)
    wait_until_projected(api)
    api.deliver(make_run_event())
    expected = api.fetch_all_pages()
    with stop_clickhouse(stack):
        shutil.rmtree(data_directory)
        (tmp_path / "older").rename(data_directory)
    api.send_body(make_run_event())
    wait_until_projected(api)
    assert api.fetch_all_pages()[:-1] == expected


@pytest.mark.parametrize(("retained_fraction", "restart"), [(0, True), (0.5, False)])
def test_truncated_part_in_embedded_engine_is_detected_and_rebuilt(stack, api, retained_fraction, restart):
    """On a full disk, the engine acknowledges an insert but leaves its file truncated."""
    stack.run_sql("SYSTEM STOP MERGES")
    api.deliver([make_run_event(noise=os.urandom(2_000).hex()) for _ in range(50)], BATCH_PATH)
    newest_part_query = (
        "SELECT path FROM system.parts WHERE table = 'event_log' ORDER BY max_block_number DESC LIMIT 1"
    )
    expected = api.fetch_all_pages(), api.get_graph("raw")
    file = Path(stack.run_sql(newest_part_query)) / "data.packed"

    os.truncate(file, int(file.stat().st_size * retained_fraction))
    if restart:
        stack.get_child("clickhouse").kill()

    def is_rebuilt():
        response = api.get(EVENTS_PATH)
        assert response.status_code in (200, 503)
        return response.is_success and len(response.json()["data"]) == 50

    assert api.get(EVENTS_PATH).status_code == 503
    wait_until(is_rebuilt, 45)
    assert (api.fetch_all_pages(), api.get_graph("raw")) == expected


def test_restore_recovers_deleted_data_directory(dedicated_stack, tmp_path):
    stack, file, event = dedicated_stack, tmp_path / "thalweg.backup", make_run_event()
    api, other_api = stack.create_workspace(), stack.create_workspace()
    revoked_api = stack.create_member(api.workspace, "viewer")
    stack.run_cli("token", "revoke", revoked_api.token)
    stack.run_cli("topic", "bind", "lineage", "--workspace", api.workspace)
    api.deliver([event, {}, make_run_event(padding="x" * 7_000_000)], BATCH_PATH, key="key")
    api.deliver([make_lab_event(actor="x" * 3_000_000)] * 2, get_lab_path(generate_id()))
    expected = (
        api.fetch_all_pages(),
        api.fetch_all_pages(DELIVERIES_PATH),
        api.fetch_all_pages("/v1/runs"),
        api.get_graph("raw"),
    )
    with write_continuously(other_api) as acknowledged:
        wait_until(lambda: len(acknowledged) > 100)
        acknowledged_before_backup = acknowledged.copy()
        stack.run_cli("backup", str(file))
    wait_until_projected(other_api)
    other_events = other_api.fetch_all_pages(_take=1000)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert_command_failed(stack.run_cli("restore", str(file), check=False), "already contain records")
    stack.up.stop()
    shutil.rmtree(stack.data_dir)

    (truncated_file := tmp_path / "truncated.backup").write_bytes(file.read_bytes()[:-1])
    assert_command_failed(stack.run_cli("restore", str(truncated_file), check=False), "corrupt or truncated")
    with run_standalone_kafka(
        Settings.load(create_clean_environ(), data_dir=str(stack.data_dir))
    ) as settings:
        with file.open("rb") as source, pytest.raises(ZeroDivisionError):
            restore.restore_backup(settings, source, lambda *_: 1 / 0)  # Fails after the first batch.
        serve_result = stack.run_cli(
            "serve",
            "ingest",
            check=False,
            **settings.replace(port=stack.port, clickhouse_url="http://127.0.0.1:1").as_environ(),
        )
        assert_command_failed(serve_result, "restore has not finished")
    stack.run_cli("restore", str(file))
    stack.start()

    for client in (api, other_api):
        wait_until_projected(client)
    assert (
        api.fetch_all_pages(),
        api.fetch_all_pages(DELIVERIES_PATH)[1:],
        api.fetch_all_pages("/v1/runs"),
        api.get_graph("raw"),
    ) == expected
    restored = other_api.fetch_all_pages(_take=1000)
    assert_each_once(restored, acknowledged_before_backup)
    assert restored == other_events[: len(restored)]
    assert get_error(api.send_body([], BATCH_PATH, key="key")) == (409, "lineage_idempotency_conflict")
    assert api.deliver(event)["duplicate_item_count"] == 1
    assert revoked_api.get(DELIVERIES_PATH).status_code == 401
    assert api.read("/api/v1/status")["topics"] == [{"topic": "lineage", "waiting_record_count": 0}]


def test_full_disk_loses_no_event_and_recovers_automatically(tmp_path):
    (mount_point := tmp_path / "data").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", mount_point], capture_output=True
    ).returncode:
        pytest.skip("Mounting a size-limited tmpfs requires privileges")
    try:
        with Stack(tmp_path) as stack:
            api = stack.create_workspace()
            with write_continuously(api) as acknowledged:
                wait_until(lambda: len(acknowledged) > 50)
                with (mount_point / "filler").open("wb", buffering=0) as filler:

                    def fill_disk_and_send():
                        """Fill the free space, send a large body, and return whether it was accepted."""
                        with suppress(OSError):
                            while filler.write(bytes(65_536)):
                                pass
                        with suppress(httpx.TransportError):
                            return api.send_body({"noise": os.urandom(99_999).hex()}).is_success

                    wait_until(lambda: not fill_disk_and_send())
                    wait_until(lambda: not fill_disk_and_send() and "stopped with code" in stack.up.output)
                (mount_point / "filler").unlink()
                wait_until_projected(api)
            wait_until_projected(api)
            assert_each_once(api.fetch_all_pages(_take=1000), acknowledged)
    finally:
        subprocess.run(["umount", "--lazy", mount_point], check=True)
