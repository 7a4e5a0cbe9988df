"""`thalweg connector`."""

import click

from thalweg_cli.control_plane import read_control_state, run_with_control_plane
from thalweg_cli.options import create_option, data_dir_option, parse_label, workspace_option
from thalweg_cli.output import print_table
lazy from thalweg_core.admin import connectors


def _parse_namespace_mapping(value: str) -> tuple[str, str]:
    source, _, target = value.partition("=")
    if not (source and target):
        raise click.BadParameter("Expected two namespaces, as FROM=TO.")
    return source, target


@click.group("connector")
def connector_group() -> None:
    """Configure which dataset names are equivalent."""


@connector_group.command("set")
@click.argument("connector_id", metavar="ID", type=parse_label)
@workspace_option
@create_option("--fold-case", is_flag=True, help="Convert namespaces, names and columns to lower case.")
@create_option(
    "--map-namespace",
    "namespace_mappings",
    multiple=True,
    type=_parse_namespace_mapping,
    metavar="FROM=TO",
    help="Treat the namespace FROM as TO.",
)
@create_option(
    "--private-namespace",
    "private_namespaces",
    multiple=True,
    metavar="NAME",
    help="Scope a namespace, such as file, to this connector.",
)
@data_dir_option
def set_connector(
    connector_id: str,
    workspace: str,
    fold_case: bool,
    namespace_mappings: tuple[tuple[str, str], ...],
    private_namespaces: tuple[str, ...],
    data_dir: str | None,
) -> None:
    """Replace a connector's rules. They also apply to past events."""
    run_with_control_plane(
        data_dir,
        lambda control: connectors.set_connector_rules(
            control,
            workspace,
            connector_id,
            fold_case=fold_case,
            namespace_mappings=namespace_mappings,
            private_namespaces=private_namespaces,
        ),
    )
    click.echo(f"Set the rules of {connector_id} in {workspace}.")


@connector_group.command("list")
@create_option("--workspace", help="Only this workspace's connectors.")
@data_dir_option
def list_connectors(workspace: str | None, data_dir: str | None) -> None:
    """List connectors and their rules."""
    rows = (
        (
            connector.workspace,
            connector.id,
            "yes" if connector.fold_case else "no",
            " ".join(f"{source}={target}" for source, target in connector.namespaces.items()) or None,
            " ".join(connector.private_namespaces) or None,
        )
        for connector in connectors.list_connectors(read_control_state(data_dir), workspace)
    )
    print_table(["WORKSPACE", "ID", "FOLDS CASE", "MAPPED", "PRIVATE"], rows)
