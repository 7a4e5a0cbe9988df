"""`thalweg up`: shutdown, startup errors and access control."""

import functools
import http.server
import os
import shutil
import signal
import stat
import subprocess
import threading
from contextlib import suppress

import httpx
import psutil
import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.factories import make_run_event
from tests.support.processes import (
    THALWEG_COMMAND,
    ServerProcess,
    create_clean_environ,
    find_free_port,
    has_exited,
    suspend_process,
)
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from thalweg_infra.auth.signing_keys import load_signing_keys
from thalweg_infra.auth.tokens import create_operator_token, sign_token
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.config import get_connection_properties
from thalweg_infra.processes.ports import get_port, reserve_port


def run_failing_command(*arguments, **environ):
    """Run a command, assert that it exits with `EX_CONFIG` and one error line, and return that line."""
    result = subprocess.run(
        [*THALWEG_COMMAND, *map(str, arguments)],
        env=create_clean_environ(**environ),
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert result.returncode == os.EX_CONFIG, result.stderr
    (error_line,) = [
        text for text in result.stderr.splitlines() if text.strip() and "Downloading" not in text
    ]
    return error_line


def run_failing_up(data_dir, *arguments, **environ):
    return run_failing_command(
        "up", "--data-dir", data_dir, "--port", find_free_port(), *arguments, **environ
    )


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda value: value.name
)
def test_signal_stops_all_children_and_preserves_data(stack, api, signal_number):
    status, children = api.deliver(make_run_event()), stack.list_processes()
    assert len(children) >= 4

    with api.subscribe():  # An open stream must not delay the shutdown.
        exit_code = stack.up.stop(signal_number)

    wait_until(lambda: all(map(has_exited, children)), 5)
    assert exit_code == (-signal.SIGKILL if signal_number is signal.SIGKILL else 0)
    assert "Traceback" not in stack.up.output
    assert "No stack is running" in run_failing_command("workspace", "list", "--data-dir", stack.data_dir)
    stack.start()
    assert [event["sequence"] for event in api.fetch_all_pages()] == status["sequences"]
    assert "THALWEG_TOKEN" not in stack.up.output


def test_curl_command_printed_at_first_start_succeeds(dedicated_stack):
    script = "\n".join(
        text for text in dedicated_stack.up.output.splitlines() if text.startswith(("  export", "  curl"))
    )
    response_body = subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout
    status = dedicated_stack.create_client(dedicated_stack.first_token).wait_for_delivery(
        httpx.Response(202, content=response_body)
    )
    assert (status["state"], status["warnings"]) == ("projected", [])


def test_second_up_on_same_data_directory_fails(stack):
    assert "already running" in run_failing_up(stack.data_dir)
    assert stack.run_cli("workspace", "list").stdout


@pytest.mark.parametrize("flag", ["--port", "--kafka-port", "--clickhouse-port"])
def test_port_in_use_is_reported_with_its_flag(tmp_path, flag):
    with reserve_port(None, flag) as listener:
        error_line = run_failing_up(tmp_path, flag, get_port(listener))
        assert f"port {get_port(listener)}" in error_line
    assert "already in use" in error_line
    assert flag in error_line


class MirrorHandler(http.server.BaseHTTPRequestHandler):
    def __init__(self, status, *arguments):
        self.status = status
        super().__init__(*arguments)

    def do_GET(self):
        self.send_response(self.status)
        self.end_headers()
        self.wfile.write(b"not a jar")

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("status", "cause"), [(404, "HTTP status 404"), (200, "checksum"), (None, "Connection")]
)
def test_failed_download_reports_cause_and_leaves_no_jar(tmp_path, status, cause):
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(MirrorHandler, status)
    ) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{mirror.server_port if status else find_free_port()}"
        error_line = run_failing_up(
            tmp_path / "data", THALWEG_CACHE_DIR=str(tmp_path / "cache"), THALWEG_MAVEN_MIRROR=url
        )
        mirror.shutdown()
    assert cause in error_line
    assert "THALWEG_MAVEN_MIRROR" in error_line
    assert not list(tmp_path.rglob("*.jar"))


def test_serve_with_missing_or_short_secret_fails(tmp_path):
    environ = {"THALWEG_KAFKA_SERVERS": "127.0.0.1:1", "THALWEG_CLICKHOUSE_URL": "http://127.0.0.1:1"}
    assert "THALWEG_SECRET" in run_failing_command("serve", "ingest", "--data-dir", tmp_path, **environ)
    assert "THALWEG_SECRET" in run_failing_command(
        "serve", "ingest", "--data-dir", tmp_path, THALWEG_SECRET="short", **environ
    )


def test_services_listen_on_loopback_and_require_password(stack):
    addresses = {
        name: [
            connection.laddr
            for connection in stack.get_child(name).net_connections()
            if connection.status == psutil.CONN_LISTEN
        ]
        for name in ("kafka", "clickhouse", "api", "projector")
    }
    assert {address.ip for child_addresses in addresses.values() for address in child_addresses} == {
        "127.0.0.1"
    }

    settings = stack.settings
    assert len(addresses["kafka"]) == 2
    for address in addresses["kafka"]:
        listener_settings = settings.replace(kafka_servers=f"127.0.0.1:{address.port}")
        with pytest.raises(UnavailableError):
            KafkaAdmin(listener_settings.replace(kafka_username=None)).fetch_metadata()
        with pytest.raises(ConfigurationError, match="password"):
            KafkaAdmin(listener_settings.replace(kafka_password="wrong")).fetch_metadata()

    valid_auth = ("default", settings.clickhouse_password)
    attempts = [
        {},
        {"auth": ("default", "")},
        {"auth": valid_auth, "headers": {"Origin": "http://a.example"}},
        {"auth": valid_auth},
    ]
    statuses = [
        httpx.post(settings.clickhouse_url, content="SELECT 1", **options).status_code for options in attempts
    ]
    assert statuses == [403, 403, 403, 200]


def test_data_directory_is_accessible_only_to_owner(stack):
    for path in (stack.data_dir, *stack.data_dir.iterdir(), *(stack.data_dir / "secrets").iterdir()):
        assert path.name == "up.lock" or not stat.S_IMODE(path.stat().st_mode) & 0o077, path


def test_serve_with_finite_topic_retention_fails(stack):
    admin_client = AdminClient(get_connection_properties(stack.settings))

    def set_retention(value):
        entry = ConfigEntry("retention.ms", value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", "thalweg.deliveries", incremental_configs=[entry])
        admin_client.incremental_alter_configs([resource])[resource].result()

    set_retention("999999999999")
    try:
        error_line = run_failing_command(
            "serve", "ingest", "--data-dir", stack.data_dir, "--port", find_free_port()
        )
    finally:
        set_retention("-1")
    assert "thalweg.deliveries is unsafe: retention.ms" in error_line


def test_up_with_database_from_another_log_fails(dedicated_stack):
    dedicated_stack.up.stop()
    shutil.rmtree(dedicated_stack.data_dir / "kafka")
    with pytest.raises(AssertionError, match="filled from another Kafka log"):
        dedicated_stack.start()


def test_default_workspace_exists_once_first_start_is_ready(tmp_path):
    stack = Stack(tmp_path)
    ports = {"THALWEG_KAFKA_PORT": str(find_free_port()), "THALWEG_CLICKHOUSE_PORT": str(find_free_port())}
    up = ServerProcess(["up", "--data-dir", str(stack.data_dir)], tmp_path / "up.log", ports, stack.port)
    try:
        up.wait_until(lambda: (stack.data_dir / "stack.json").exists())
        token = sign_token(create_operator_token(), load_signing_keys(stack.settings)[0])

        def find_api_process():
            with suppress(psutil.NoSuchProcess):
                return next((child for child in up.list_children() if "ingest" in child.cmdline()), None)

        wait_until(find_api_process, 120)
        # With `up` suspended, it cannot win the race by creating the workspace just after the API is ready.
        with suspend_process(psutil.Process(up.popen.pid)), stack.create_client(token) as operator:
            wait_until(up.is_ready, 120)
            response = operator.send_body(make_run_event(), workspace_id="default")
        assert response.status_code == 202, response.text
    finally:
        up.stop()


def test_first_token_is_printed_once_after_failed_first_start(tmp_path):
    stack = Stack(tmp_path)
    with reserve_port(None, "--clickhouse-port") as unresponsive_listener:
        environ = {
            "THALWEG_KAFKA_PORT": str(find_free_port()),
            "THALWEG_CLICKHOUSE_URL": f"http://127.0.0.1:{get_port(unresponsive_listener)}",
        }
        failed_up = ServerProcess(["up", "--data-dir", str(stack.data_dir)], tmp_path / "failed.log", environ)
        try:
            failed_up.wait_until(lambda: stack.run_cli("workspace", "list", check=False).returncode == 0)
            stack.run_cli("token", "create", "--user", "someone")
        finally:
            failed_up.stop()
    assert "THALWEG_TOKEN" not in failed_up.output

    with stack:
        assert stack.create_client(stack.first_token).deliver(make_run_event())["state"] == "projected"
        stack.up.stop()
        assert "THALWEG_TOKEN" not in stack.start().up.output
