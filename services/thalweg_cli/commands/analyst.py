"""`thalweg analyst`."""

import secrets

import click

from thalweg_cli.clickhouse import execute_statements
from thalweg_cli.control_plane import read_control_state
from thalweg_cli.options import create_option, data_dir_option, load_settings, workspace_option
from thalweg_infra.errors import ConfigurationError
from thalweg_local.data_directory import is_local_clickhouse
from thalweg_schemas.limits import MIB
lazy from thalweg_core.admin.workspaces import get_workspace
lazy from thalweg_infra.clickhouse.accounts import build_account_statements


@click.group("analyst")
def analyst_group() -> None:
    """Create SQL accounts on a ClickHouse server."""


@analyst_group.command("create")
@click.argument("name")
@workspace_option
@create_option(
    "--query-timeout",
    type=click.IntRange(1, 86_400),
    default=60,
    show_default=True,
    help="The timeout of a query, in seconds.",
)
@create_option(
    "--max-memory",
    type=click.IntRange(1, 2**30),
    default=2_048,
    show_default=True,
    help="The memory limit of all its queries together, in MiB.",
)
@data_dir_option
def create_analyst(
    name: str, workspace: str, query_timeout: int, max_memory: int, data_dir: str | None
) -> None:
    """Create an account that can read one workspace's views, and print its password."""
    settings, password = load_settings(data_dir=data_dir), secrets.token_hex(24)
    if is_local_clickhouse(settings):
        raise ConfigurationError(
            "The embedded ClickHouse cannot deny an account access to local files, so analyst accounts need "
            "a real server: set THALWEG_CLICKHOUSE_URL."
        )
    get_workspace(read_control_state(data_dir), workspace)
    statements = build_account_statements(
        settings, name, workspace, password, query_timeout, max_memory * MIB
    )
    execute_statements(settings, statements, None)
    click.echo(password)
