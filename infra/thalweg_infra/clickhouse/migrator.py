"""Schema migration, and the binding of a database to the Kafka log that it is projected from."""

from typing import NamedTuple

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.replication import validate_cluster
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.settings import Settings
from thalweg_schemas.migrations.loader import Migration, load_migrations


class _MigrationRow(NamedTuple):
    number: int
    name: str


class _LogIdentityRow(NamedTuple):
    log_id: str


async def list_pending_migrations(clickhouse: ClickHouse, settings: Settings) -> list[Migration]:
    """Return the migrations not yet applied. Raises ConfigurationError if the database has unknown ones."""
    migrations = load_migrations(settings.clickhouse_database, settings.clickhouse_cluster)
    if int(await clickhouse.execute(f"EXISTS TABLE `{settings.clickhouse_database}`.schema_migrations")) == 0:
        return migrations
    applied_numbers = {
        number
        for (number,) in await clickhouse.query_rows(tuple[int], "SELECT number FROM schema_migrations")
    }
    if unknown_numbers := applied_numbers - {migration.number for migration in migrations}:
        raise ConfigurationError(
            f"A later release has migrated this ClickHouse database to migration {max(unknown_numbers)}, and "
            f"this release supports up to {migrations[-1].number}: upgrade Thalweg."
        )
    return [migration for migration in migrations if migration.number not in applied_numbers]


async def apply_migrations(clickhouse: ClickHouse, settings: Settings) -> list[Migration]:
    """Apply the pending migrations in order, and return them."""
    if settings.clickhouse_cluster:
        await validate_cluster(clickhouse, settings.clickhouse_cluster)
    pending = await list_pending_migrations(clickhouse, settings)
    for migration in pending:
        for statement in migration.statements:
            await clickhouse.execute(statement)
        await clickhouse.insert("schema_migrations", [_MigrationRow(migration.number, migration.name)])
    return pending


async def prepare_database(clickhouse: ClickHouse, settings: Settings, log_id: str) -> None:
    """Migrate the database, and bind it to `log_id`. Raises ConfigurationError if it has another log."""
    await apply_migrations(clickhouse, settings)
    if not await is_bound_to_log(clickhouse, log_id):
        await clickhouse.insert("log_identity", [_LogIdentityRow(log_id)])


async def is_bound_to_log(clickhouse: ClickHouse, log_id: str) -> bool:
    """Return False if the database is unbound. Raises ConfigurationError if it is bound to another log."""
    rows = await clickhouse.query_rows(_LogIdentityRow, "SELECT log_id FROM log_identity")
    if any(row.log_id != log_id for row in rows):
        raise ConfigurationError(
            "This ClickHouse database was filled from another Kafka log: "
            "restore that log, or use an empty database."
        )
    return bool(rows)
