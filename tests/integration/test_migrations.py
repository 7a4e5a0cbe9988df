"""ClickHouse schema migrations."""

import asyncio

import pytest

from tests.support.factories import generate_id
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.migrator import apply_migrations
from thalweg_infra.errors import ConfigurationError
from thalweg_schemas.migrations.loader import load_migrations
from thalweg_schemas.rows.events import DeliveryRow, EventRow, SnapshotRow, Watermark


@pytest.fixture
def run_in_new_database(stack):
    """A function that runs `operation(clickhouse, settings)` against a temporary database."""
    settings = stack.settings.replace(clickhouse_database=f"t{generate_id()[:8]}")

    def run_operation(operation):
        async def run_connected():
            async with ClickHouse(settings, timeout=60) as clickhouse:
                return await operation(clickhouse, settings)

        return asyncio.run(run_connected())

    yield run_operation
    run_operation(
        lambda clickhouse, _: clickhouse.execute(f"DROP DATABASE IF EXISTS {settings.clickhouse_database}")
    )


def test_concurrent_migrations_create_tables_matching_row_types(run_in_new_database):
    async def migrate_and_list_columns(clickhouse, settings):
        await asyncio.gather(apply_migrations(clickhouse, settings), apply_migrations(clickhouse, settings))
        assert await apply_migrations(clickhouse, settings) == []
        sql = "SELECT table, name FROM system.columns WHERE database = currentDatabase() AND name != 'size'"
        return await clickhouse.query_rows(tuple[str, str], sql)

    columns = run_in_new_database(migrate_and_list_columns)
    row_types = {
        "event_log": EventRow,
        "delivery_log": DeliveryRow,
        "snapshot_log": SnapshotRow,
        "watermarks": Watermark,
    }
    for table, row_type in row_types.items():
        assert tuple(name for column_table, name in columns if column_table == table) == row_type._fields


def test_database_from_newer_release_is_rejected(run_in_new_database):
    async def migrate_newer_database(clickhouse, settings):
        await apply_migrations(clickhouse, settings)
        table = f"{settings.clickhouse_database}.schema_migrations"
        await clickhouse.execute(f"INSERT INTO {table} (number, name) VALUES (9999, 'future')")
        await apply_migrations(clickhouse, settings)

    with pytest.raises(ConfigurationError, match="upgrade"):
        run_in_new_database(migrate_newer_database)


def test_cluster_migrations_parse_and_use_replicated_engines(run_in_new_database):
    async def format_cluster_statements(clickhouse, settings):
        await apply_migrations(clickhouse, settings)
        statements = [
            statement for migration in load_migrations("db", "main") for statement in migration.statements
        ]
        sql = "SELECT formatQuerySingleLine({statement:String})"
        return [
            (await clickhouse.query_rows(tuple[str], sql, statement=statement))[0][0]
            for statement in statements
        ]

    for statement in run_in_new_database(format_cluster_statements):
        assert "ON CLUSTER main" in statement
        # A Null table stores no rows, so it needs no replication.
        if statement.startswith("CREATE TABLE") and "ENGINE = `Null`" not in statement:
            assert "ENGINE = Replicated" in statement
