"""The ClickHouse client's errors, retries, cancellation and session settings."""

import asyncio
import signal
from typing import NamedTuple

import pytest

from tests.support.api_client import EVENTS_PATH, get_error
from tests.support.factories import generate_id, make_run_event
from tests.support.waiting import wait_until
from thalweg_infra.clickhouse import errors
from thalweg_infra.clickhouse.client import ClickHouse, require_server_version
from thalweg_infra.clickhouse.errors import QueryError
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.retry import retry_until_available

LONG_RUNNING_QUERY = "SELECT count() FROM numbers(1e13) WHERE sipHash64(number) = 1 AND '{}' != ''"


class NumberRow(NamedTuple):
    n: int


def run_with_client(stack, operation, timeout=30):
    async def run_connected():
        async with ClickHouse(stack.settings, timeout=timeout) as clickhouse:
            return await asyncio.wait_for(operation(clickhouse), 60)

    return asyncio.run(run_connected())


def build_failing_query(code, condition="1"):
    settings = "SETTINGS allow_custom_error_code_in_throwif = 1"
    return f"SELECT throwIf({condition}, 'injected', toInt16({code})) {settings}"


def count_running_queries(stack, marker):
    condition = f"position(query, '{marker}') AND query_id != queryID()"
    return int(stack.run_sql(f"SELECT count() FROM system.processes WHERE {condition}"))


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELEC 1", r"code 62 \(SYNTAX_ERROR\)\. Syntax error"),
        (build_failing_query(497), r"code 497 \(ACCESS_DENIED\)\. .*injected"),
        (
            "SELECT length(groupArray(toString(number))) FROM numbers(5e7) SETTINGS max_memory_usage = 1e8",
            r"code 241 \(MEMORY_LIMIT_EXCEEDED\)\. Query memory limit",
        ),
    ],
    ids=["syntax", "permission", "memory"],
)
def test_permanent_error_keeps_cause_and_is_not_retried(stack, sql, cause):
    with pytest.raises(QueryError, match=cause):
        run_with_client(
            stack, lambda clickhouse: retry_until_available("query", lambda: clickhouse.query_scalar(sql))
        )


def test_transient_error_raises_unavailable_with_code(stack):
    with pytest.raises(UnavailableError, match=r"code 252 \(TOO_MANY_PARTS\)"):
        run_with_client(stack, lambda clickhouse: clickhouse.query_scalar(build_failing_query(252)))


def test_error_code_tables_match_engine_names(stack):
    expected = errors.TRANSIENT_ERRORS | errors.AUTHENTICATION_ERRORS | errors.MISSING_TABLE_ERRORS
    names = stack.run_sql(f"SELECT errorCodeToName(arrayJoin({list(expected)}))").split()
    assert names == list(expected.values())


@pytest.mark.parametrize("code", errors.QUORUM_ERRORS)
def test_quorum_error_is_retried_within_one_call(stack, code):
    recovery_ms = int(stack.run_sql("SELECT toUnixTimestamp64Milli(now64())")) + 1_000
    sql = build_failing_query(code, f"toUnixTimestamp64Milli(now64()) < {recovery_ms}")
    assert run_with_client(stack, lambda clickhouse: clickhouse.query_scalar(sql)) == 0
    with pytest.raises(UnavailableError, match=f"code {code}"):
        run_with_client(
            stack, lambda clickhouse: clickhouse.query_scalar(build_failing_query(code)), timeout=1
        )


def test_failed_read_returns_500_and_logs_server_message(stack, api):
    api.deliver(make_run_event())
    database = f"t{generate_id()[:8]}"
    reader = stack.start_server("read", THALWEG_CLICKHOUSE_DATABASE=database)
    stack.run_sql(f"DROP TABLE {database}.watermarks SYNC")
    stack.run_sql(f"CREATE TABLE {database}.watermarks (renamed String) ENGINE = MergeTree ORDER BY ()")
    response = stack.create_client(api.token, url=reader.url).get(EVENTS_PATH)
    reader.stop()
    stack.run_sql(f"DROP DATABASE {database}")

    assert get_error(response) == (500, "internal_error")
    assert "code 47 (UNKNOWN_IDENTIFIER)" in response.text and "renamed" not in response.text
    assert "code 47 (UNKNOWN_IDENTIFIER). Unknown expression" in reader.output


def test_reads_set_cancellation_timeout_and_sequential_consistency(stack):
    expected = {
        "readonly": 2,
        "cancel_http_readonly_queries_on_client_close": 1,
        "max_execution_time": 7,
        "select_sequential_consistency": 1,
    }
    sql = "SELECT " + ", ".join(f"toUInt32(getSetting('{name}'))" for name in expected)
    rows = run_with_client(stack, lambda clickhouse: clickhouse.query_rows(tuple[int, ...], sql), timeout=7)
    assert rows == [tuple(expected.values())]


def test_query_is_cancelled_on_client_timeout(stack):
    sql = LONG_RUNNING_QUERY.format(marker := generate_id()) + " SETTINGS max_execution_time = 60"
    with pytest.raises(UnavailableError, match="timed out after 1 s"):
        run_with_client(stack, lambda clickhouse: clickhouse.query_scalar(sql), timeout=1)
    wait_until(lambda: not count_running_queries(stack, marker), 10)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_query_is_cancelled_when_sql_command_exits(stack, signal_number):
    sql = LONG_RUNNING_QUERY.format(marker := generate_id()) + " SETTINGS max_execution_time = 60"
    with stack.start_cli("sql", sql) as command:
        wait_until(lambda: count_running_queries(stack, marker))
        command.send_signal(signal_number)
        command.wait(10)
    wait_until(lambda: not count_running_queries(stack, marker), 10)


def test_repeated_insert_is_not_deduplicated(stack):
    """The test table emulates a replicated table, which deduplicates inserts by default."""
    table = f"t{generate_id()[:8]}"
    settings = "SETTINGS non_replicated_deduplication_window = 100"
    stack.run_sql(f"CREATE TABLE {table} (n UInt8) ENGINE = MergeTree ORDER BY n {settings}")
    for _ in range(2):
        run_with_client(stack, lambda clickhouse: clickhouse.insert(table, [NumberRow(1)]))
    assert stack.run_sql(f"SELECT count() FROM {table}") == "2"
    stack.run_sql(f"DROP TABLE {table}")


def test_server_version_below_26_3_is_rejected():
    for version in ("26.3.1.2", "26.12.1", "27.1"):
        require_server_version(version)
    for version in ("25.8.10.7", "26.2.9", "18.16.1"):
        with pytest.raises(ConfigurationError, match=rf"version {version}, and Thalweg needs 26\.3"):
            require_server_version(version)
