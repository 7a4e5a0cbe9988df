"""The SQL views, analyst accounts, the query cache, and the `sql`, `trace` and `rebuild` commands."""

import csv
import io
import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import clickhouse_connect
import httpx
import pytest

from tests.support.api_client import BATCH_PATH, GRAPH_PATH, get_edges
from tests.support.factories import (
    generate_id,
    make_column_lineage,
    make_dataset,
    make_facet,
    make_job_run_event,
    make_run_event,
)
from tests.support.waiting import wait_until
from tests.support.writers import write_continuously
from thalweg_infra.clickhouse.accounts import VIEWS, build_account_statements
from thalweg_local.data_directory import is_local_clickhouse
from thalweg_schemas.limits import MIB
from thalweg_schemas.migrations.loader import load_migrations

INJECTION_NAME = '=1+1 "]; x\x1b[2J\n<b>&'


@pytest.fixture(scope="module")
def populated_api(stack):
    api, events = stack.create_workspace(), []

    def add_run(job, inputs, outputs, hours_ago, duration_seconds, terminal_type="COMPLETE"):
        run_id, start_time = generate_id(), datetime.now(UTC) - timedelta(hours=hours_ago)
        for event_type, event_time in (
            ("START", start_time),
            (terminal_type, start_time + timedelta(seconds=duration_seconds)),
        ):
            events.append(
                make_job_run_event(job, inputs, outputs, run=run_id, event_type=event_type)
                | {"eventTime": event_time.isoformat()}
            )

    add_run(
        "sum",
        ["orders"],
        [make_dataset("daily", columnLineage=make_column_lineage(total=["orders.amount"]))],
        1,
        60,
    )
    add_run("sum", ["orders"], ["daily", "never_loaded"], 2, 10, "FAIL")
    add_run(
        "top",
        ["daily"],
        [make_dataset("best", columnLineage=make_column_lineage(value=["daily.total"]))],
        100,
        5,
    )
    add_run("odd", ["best"], [INJECTION_NAME], 1, 1)
    api.deliver([*events, {}], BATCH_PATH)
    return api


def test_documented_queries_return_expected_rows(stack, populated_api):
    documentation = (Path(__file__).parents[2] / "docs" / "sql.md").read_text("utf-8")
    queries = dict(re.findall(r"^### (.+)\n(?:[^`#].*\n|\n)*```sql\n([^`]+)```", documentation, re.MULTILINE))
    with clickhouse_connect.get_client(
        dsn=stack.run_cli("connection", "clickhouse").stdout.strip()
    ) as client:
        rows_by_title = {
            title: client.query(query.replace("'default'", f"'{populated_api.workspace}'")).result_rows
            for title, query in queries.items()
        }
    assert [row[:2] for row in rows_by_title.pop("Stale datasets")] == [
        ("db", "never_loaded"),
        ("db", "best"),
    ]
    assert rows_by_title == {
        "Column impact": [("db", "daily", "total", 1), ("db", "best", "value", 2)],
        "Failure rate": [("jobs", "sum", 2, 0.5)],
        "Slowest jobs": [("jobs", "sum", 60), ("jobs", "top", 5), ("jobs", "odd", 1)],
        "Who reads this table": [("jobs", "sum", rows_by_title["Who reads this table"][0][2])],
    }


def test_events_and_deliveries_views_match_api(stack, populated_api):
    rows = stack.query_view(
        populated_api, "events", "id, toString(sequence), delivery_id, run_id, operation, event"
    )
    assert sorted((*row[:5], json.loads(row[5])) for row in rows) == sorted(
        (event["id"], event["sequence"], event["deliveryId"], event["runId"], event["operation"], event)
        for event in populated_api.fetch_all_pages()
    )
    assert stack.query_view(populated_api, "deliveries", "state, item_count, errors.index") == [
        ("partial", 9, [8])
    ]


def test_sql_command_escapes_names_in_table_csv_and_json(stack, populated_api):
    workspace = populated_api.workspace
    query = f"SELECT name, -1 AS n FROM datasets WHERE workspace = '{workspace}' ORDER BY name LIMIT 2;"
    assert json.loads(stack.run_cli("sql", query, "--format", "json").stdout) == [
        {"name": INJECTION_NAME, "n": -1},
        {"name": "best", "n": -1},
    ]
    rows = list(csv.reader(io.StringIO(stack.run_cli("sql", query, "--format", "csv").stdout)))
    assert rows == [["name", "n"], ["'" + INJECTION_NAME, "-1"], ["best", "-1"]]
    table = stack.run_cli("sql", query).stdout
    assert (table.count("\n"), "\x1b" in table) == (3, False)


@pytest.mark.parametrize(
    ("query", "cause"), [("SELECT nope FROM runs", "nope"), ("DROP VIEW runs", "readonly")]
)
def test_sql_command_reports_query_error_without_traceback(stack, query, cause):
    result = stack.run_cli("sql", query, check=False)
    assert result.returncode != 0
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_trace_prints_tree_json_mermaid_and_dot(stack, populated_api):
    def run_trace(*arguments):
        return stack.run_cli(
            "trace", "db", *arguments, "--url", stack.url, "--token", populated_api.token
        ).stdout

    assert stack.run_cli(
        "trace", "db", "daily", "--depth", "1", "--workspace", populated_api.workspace
    ).stdout == (
        "Upstream of daily [db]\n└─ job sum [jobs]\n   └─ orders [db]\n\n"
        "Downstream of daily [db]\n└─ job top [jobs]\n   └─ best [db]\n"
    )
    assert "└─ best.value [db]  (by top)" in run_trace("orders", "--column", "amount")
    assert json.loads(run_trace("daily", "--format", "json")) == populated_api.get_graph("daily")
    mermaid_lines, dot_lines = (
        run_trace("daily", "--format", output_format).splitlines()[1:] for output_format in ("mermaid", "dot")
    )
    assert all(re.fullmatch(r'  n\d+(\(?\["[\w .#;/-]+"\]\)?| --> n\d+)', line) for line in mermaid_lines)
    assert all(
        re.fullmatch(r'  "[\w:]+" (\[label="([^"\\]|\\.)+", shape=\w+\]|-> "[\w:]+");', line)
        for line in dot_lines[1:-1]
    )
    assert (len(mermaid_lines), len(dot_lines)) == (13, 15)
    assert "no such dataset" in stack.run_cli("trace", "db", "none", check=False).stderr


def test_analyst_account_reads_only_views_of_its_workspace(stack, tmp_path):
    """Uses a separate engine, because the embedded server has no accounts and rejects `analyst create`."""
    if is_local_clickhouse(stack.settings):
        result = stack.run_cli("analyst", "create", "a", "--workspace", "default", check=False)
        assert "real server" in result.stderr
    setup_statements = [
        statement for migration in load_migrations("thalweg", None) for statement in migration.statements
    ]
    for workspace in ("mine", "theirs"):
        setup_statements += [
            f"INSERT INTO thalweg.watermarks VALUES ('{workspace}', 0, 0, 1, 1, 0, 0)",
            f"""INSERT INTO thalweg.node_log (workspace, position, id, kind, name)
                SELECT '{workspace}', 1, number, ['job', 'dataset'][number + 1], '{workspace}'
                FROM numbers(2)""",
            f"""INSERT INTO thalweg.event_log (workspace, position, type)
                VALUES ('{workspace}', 1, '{workspace}')""",
        ]
    setup_statements += build_account_statements(
        stack.settings.replace(clickhouse_cluster=None), "analyst", "mine", "password", 2, 200 * MIB
    )
    allowed_queries = {
        "SELECT name FROM jobs": "mine",
        "SELECT name FROM datasets WHERE NOT throwIf(name = 'theirs')": "mine",
        "SELECT type FROM events WHERE NOT throwIf(type = 'theirs')": "mine",
        **{f"SELECT count() FROM {view} WHERE workspace != 'mine'": "0" for view in VIEWS},
    }
    limit_names = "max_execution_time", "max_memory_usage", "max_memory_usage_for_user"
    denied_queries = [
        "SELECT * FROM event_log",
        "SELECT * FROM current_names",
        "DROP VIEW jobs",
        "SELECT * FROM merge('thalweg', 'log')",
        "SELECT count() FROM numbers(1e11) WHERE sipHash64(number) = 1",
        "SELECT length(groupArray(toString(number))) FROM numbers(5e7)",
        *(f"SELECT 1 SETTINGS {name} = {value}" for name in limit_names for value in (0, 2**40)),
    ]
    script = """
import chdb, json, sys
setup, queries = json.load(sys.stdin)
operator = chdb.connect("data")
for statement in setup:
    operator.query(statement)
print(operator.query("SELECT count() FROM thalweg.jobs", "TSV").bytes().decode().strip())
analyst = chdb.connect("data?user=analyst&password=password")
analyst.query("USE thalweg")
for query in queries:
    try:
        print(analyst.query(query, "TSV").bytes().decode().strip())
    except RuntimeError as error:
        print("denied" if error.error_code in (159, 164, 241, 291, 452, 497, 636) else repr(error))
"""
    (tmp_path / "config.xml").write_text("""<clickhouse>
        <users_config>config.xml</users_config><access_control_path>access/</access_control_path>
        <profiles><default/></profiles>
        <users><default><password/><access_management>1</access_management></default></users>
    </clickhouse>""")
    script_input = json.dumps([setup_statements, [*allowed_queries, *denied_queries]])
    result = subprocess.run(
        [sys.executable, "-c", script],
        input=script_input,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert result.stdout.splitlines() == [
        "2",
        *allowed_queries.values(),
        *["denied"] * len(denied_queries),
    ], result.stderr


def test_rebuild_repairs_derived_tables_during_ingest(stack, api):
    api.deliver(
        [make_job_run_event("first", ["a"], ["b"]), make_run_event(run_facets={"x": make_facet(n=1)})],
        BATCH_PATH,
    )
    workspace_condition = f"workspace = '{api.workspace}'"
    stack.run_sql(f"ALTER TABLE run_index DELETE WHERE {workspace_condition} SETTINGS mutations_sync = 1")
    stack.run_sql(
        f"""INSERT INTO node_log (workspace, position, id, kind, name)
            VALUES ('{api.workspace}', 1, 1, 'job', 'stray')"""
    )
    assert api.fetch_all_pages("/v1/runs") == []

    with write_continuously(api, 2, 0.01) as acknowledged:
        wait_until(lambda: len(acknowledged) > 50)
        earlier_events = api.fetch_all_pages(_take=1000)
        assert "Rebuilt" in stack.run_cli("rebuild", "--workspace", api.workspace).stdout
        acknowledged_count = len(acknowledged)
        wait_until(lambda: len(acknowledged) > acknowledged_count + 20)
    api.deliver({})

    events, runs = api.fetch_all_pages(_take=1000), api.fetch_all_pages("/v1/runs", _take=1000)
    assert events[: len(earlier_events)] == earlier_events
    assert {run["runId"] for run in runs} == {event["runId"] for event in events}
    assert sum(run["eventCount"] for run in runs) == len(events)
    assert get_edges(api.read(GRAPH_PATH, runId=events[0]["runId"])) == {("a", "first"), ("first", "b")}
    assert stack.query_view(api, "jobs", "name") == [("first",), ("load",)]
    wait_until(
        lambda: (
            stack.run_sql(f"SELECT uniqExact(generation) FROM node_log WHERE {workspace_condition}") == "1"
        )
    )


def test_query_cache_entry_is_invalidated_when_table_changes(stack):
    settings, table = stack.settings, f"t{generate_id()[:8]}"
    auth = settings.clickhouse_user, settings.clickhouse_password
    params = {"database": "thalweg", "query_cache_tag": table}

    def run_tagged_query():
        sql = f"SELECT count(), rand64() FROM {table}"
        return httpx.post(settings.clickhouse_url, content=sql, auth=auth, params=params).text.split()

    stack.run_sql(f"CREATE TABLE {table} (n UInt8) ENGINE = Memory")
    assert run_tagged_query() == run_tagged_query()
    for expected_count, statement in (
        (1, f"INSERT INTO {table} (n) VALUES (1)"),
        (2, f"INSERT INTO thalweg.{table} VALUES (1)"),
        (3, f"WITH 1 AS n INSERT INTO {table} SELECT n"),
        (0, f"TRUNCATE TABLE {table}"),
    ):
        stack.run_sql(statement)
        assert run_tagged_query()[0] == str(expected_count), statement
    stack.run_sql(f"DROP TABLE {table}")
