"""The administration commands, and the health and metrics routes."""

import clickhouse_connect
import httpx
import pytest
from confluent_kafka.admin import AdminClient

from tests.support.api_client import EVENTS_PATH, get_error
from tests.support.factories import generate_id, make_run_event
from tests.support.waiting import wait_until


def parse_table_rows(result):
    return [line.split() for line in result.stdout.splitlines()[1:]]


def test_workspace_member_and_token_lifecycle(stack):
    workspace, user = f"team-{generate_id()}", f"{generate_id()}@example.com"
    stack.run_cli("workspace", "create", workspace)
    stack.run_cli("member", "set", user, "--workspace", workspace, "--role", "editor")
    create_result = stack.run_cli(
        "token", "create", "--user", user, "--provider", "dbt", THALWEG_WORKSPACE=workspace
    )
    assert (create_result.stdout.count("\n"), create_result.stderr) == (1, "")
    api, legacy_options = stack.create_client(create_result.stdout.strip()), {"without": ["schemaURL"]}
    assert api.deliver(make_run_event(**legacy_options))["state"] == "rejected"

    stack.run_cli("workspace", "update", workspace, "--lenient")
    assert api.deliver(make_run_event(**legacy_options))["provider_key"] == "dbt"
    assert len(api.fetch_all_pages()) == 1
    assert [workspace, "lenient"] in [row[:2] for row in parse_table_rows(stack.run_cli("workspace", "list"))]
    assert parse_table_rows(stack.run_cli("member", "list", "--workspace", workspace)) == [
        [workspace, user, "editor"]
    ]

    stack.run_cli("member", "set", user, "--workspace", workspace, "--role", "viewer")
    assert (api.send_body(make_run_event()).status_code, api.get(EVENTS_PATH).status_code) == (403, 200)
    stack.run_cli("member", "remove", user, "--workspace", workspace)
    assert get_error(api.get(EVENTS_PATH)) == (403, "insufficient_workspace_role")

    ((token_id, *_, scopes, _, _, status),) = parse_table_rows(stack.run_cli("token", "list", "--user", user))
    assert (scopes, status) == ("read,write", "active")
    stack.run_cli("token", "revoke", token_id)
    assert get_error(api.get(EVENTS_PATH)) == (401, "unauthorized")
    assert parse_table_rows(stack.run_cli("token", "list", "--user", user))[0][-1] == "revoked"


def test_token_can_be_revoked_by_value(stack, api):
    stack.run_cli("token", "revoke", api.token)
    wait_until(lambda: api.get(EVENTS_PATH).status_code == 401, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("workspace create default", "exists already"),
        ("workspace create a/b", "letters, digits"),
        ("member set someone --workspace nowhere --role viewer", "no workspace nowhere"),
        ("token create --user someone --workspace nowhere", "no workspace nowhere"),
        ("token create --user someone --scope root", "read, write, metrics"),
        ("token create --user someone --expires soon", "such as 90d"),
        ("token revoke nonsense", "no such token"),
    ],
)
def test_invalid_command_fails_and_reports_cause(stack, arguments, cause):
    result = stack.run_cli(*arguments.split(), check=False)
    assert result.returncode != 0
    assert result.stdout == ""
    assert cause in result.stderr.splitlines()[-1]


def test_initial_token_has_administrator_role(stack):
    api = stack.create_client(stack.first_token)
    status = api.deliver(make_run_event())
    assert status["workspace_id"] == "default"
    assert api.get(f"/api/v1/deliveries/{status['delivery_id']}/raw").status_code == 200


def test_printed_connection_settings_work_in_standard_clients(stack):
    properties = dict(line.split("=", 1) for line in stack.run_cli("connection", "kafka").stdout.splitlines())
    assert "thalweg.events" in AdminClient(properties).list_topics(timeout=10).topics

    url = stack.run_cli("connection", "clickhouse").stdout.strip()
    assert httpx.post(url, content="EXISTS DATABASE thalweg").text == "1\n"
    with clickhouse_connect.get_client(dsn=url) as client:
        values = [f"it's {n}" for n in range(5_000)]
        query = "SELECT length({all:Array(String)}), {one:String}"
        assert client.query(query, {"all": values, "one": "a\tb"}).result_rows == [(5_000, "a\tb")]
        client.command("CREATE TABLE default.scratch (n UInt8, text String) ENGINE = Memory")
        client.insert("default.scratch", [[1, "FORMAT\n"]])
        assert client.query("SELECT * FROM default.scratch").result_rows == [(1, "FORMAT\n")]


def test_migrate_dry_run_reports_no_pending_migrations(stack):
    assert "up to date" in stack.run_cli("migrate", "--dry-run").stdout


def test_health_and_openapi_are_public_and_metrics_require_scope(stack, api):
    assert [httpx.get(f"{stack.url}/{path}").status_code for path in ("healthz", "readyz")] == [200, 200]
    assert "/api/v1/lineage" in httpx.get(f"{stack.url}/openapi.json").json()["paths"]
    assert get_error(httpx.get(f"{stack.url}/metrics")) == (401, "unauthorized")
    assert get_error(api.get("/metrics")) == (403, "insufficient_scope")

    def fetch_new_delivery_count():
        text = stack.create_client(stack.first_token).get("/metrics").text
        return float(text.partition('thalweg_deliveries_total{outcome="new"} ')[2].split()[0])

    initial_count = fetch_new_delivery_count()
    api.send_body(make_run_event())
    assert fetch_new_delivery_count() == initial_count + 1
