"""The entry point: registers the commands, and maps errors to messages and exit codes."""

import os
import sys

import click

from thalweg_cli.api_client import ApiRequestError
from thalweg_cli.commands import (
    analyst,
    backup,
    connection,
    connector,
    delivery,
    demo,
    export,
    key,
    link,
    masking,
    member,
    migrate,
    rebuild,
    send,
    serve,
    sql,
    status,
    tail,
    token,
    topic,
    trace,
    up,
    workspace,
)
from thalweg_core.admin.errors import (
    BindingNotFoundError,
    SigningKeyInUseError,
    TokenNotFoundError,
    WorkspaceNotFoundError,
)
from thalweg_core.errors import DomainError
from thalweg_infra.errors import ConfigurationError, RestartError, UnavailableError
from thalweg_infra.logging_config import escape_unprintable
from thalweg_schemas.records.format_versions import UnknownFormatError

# Use cases also serve callers without a terminal, so their messages name no command or flag.
_HINT_BY_ERROR_TYPE: dict[type[Exception], str] = {
    WorkspaceNotFoundError: "See `thalweg workspace list`.",
    TokenNotFoundError: "See `thalweg token list`.",
    BindingNotFoundError: "See `thalweg topic list`.",
    SigningKeyInUseError: "To retire the keys anyway, pass --force.",
}


@click.group(
    "thalweg",
    commands=[
        analyst.analyst_group,
        backup.create_backup_file,
        backup.restore_backup_file,
        connection.print_connection,
        connector.connector_group,
        delivery.delivery_group,
        demo.send_demo_events,
        export.export_events,
        key.key_group,
        link.print_sign_in_link,
        masking.masking_group,
        member.member_group,
        migrate.migrate_schema,
        rebuild.rebuild_graph,
        send.send_events,
        serve.serve_roles,
        sql.run_query,
        status.print_status,
        tail.tail_events,
        token.token_group,
        topic.topic_group,
        trace.trace_lineage,
        up.run_stack,
        workspace.workspace_group,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="thalweg")
def root_group() -> None:
    """Thalweg, a lineage event platform."""


def main() -> None:
    """Run the CLI. Exits with 69 if a retry may succeed, 78 if it cannot, and 2 for a usage error."""
    try:
        root_group(prog_name="thalweg")
    except (UnavailableError, RestartError) as error:
        _print_error(error)
        sys.exit(os.EX_UNAVAILABLE)
    except (DomainError, ApiRequestError, ConfigurationError, UnknownFormatError) as error:
        _print_error(error)
        sys.exit(os.EX_CONFIG)


def _print_error(error: Exception) -> None:
    cause = f" ({escape_unprintable(error.__cause__)})" if error.__cause__ else ""
    hint = _HINT_BY_ERROR_TYPE.get(type(error), "")
    click.echo(f"Error: {error}{cause} {hint}".rstrip(" "), err=True)
