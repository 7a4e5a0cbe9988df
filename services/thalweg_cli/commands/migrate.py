"""`thalweg migrate`."""

import click

from thalweg_cli.options import create_option, data_dir_option, load_settings, run_async
lazy from thalweg_infra.clickhouse import migrator
lazy from thalweg_infra.clickhouse.client import ClickHouse


@click.command("migrate")
@create_option("--dry-run", is_flag=True, help="Print the statements instead of running them.")
@data_dir_option
def migrate_schema(dry_run: bool, data_dir: str | None) -> None:
    """Apply pending ClickHouse migrations. The read and projector roles also do this at startup."""
    settings = load_settings(data_dir=data_dir)

    async def run_migrations() -> None:
        operation = migrator.list_pending_migrations if dry_run else migrator.apply_migrations
        async with ClickHouse(settings, timeout=600) as clickhouse:
            migrations = await operation(clickhouse, settings)
        for migration in migrations:
            click.echo(f"-- {migration.number:04} {migration.name}")
            for statement in migration.statements if dry_run else ():
                click.echo(f"{statement};\n")
        if not migrations:
            click.echo("-- The tables are up to date.")

    run_async(run_migrations())
