"""`thalweg workspace`."""

import click

from thalweg_cli.control_plane import read_control_state, run_with_control_plane
from thalweg_cli.options import create_option, data_dir_option
from thalweg_cli.output import print_table
lazy from thalweg_core.admin import workspaces


@click.group("workspace")
def workspace_group() -> None:
    """Create, update and list workspaces."""


@workspace_group.command("create")
@click.argument("name")
@create_option("--lenient", is_flag=True, help="Accept events without schemaURL, producer or time zone.")
@data_dir_option
def create_workspace(name: str, lenient: bool, data_dir: str | None) -> None:
    """Create a workspace. Its name is its workspace_id."""
    run_with_control_plane(
        data_dir, lambda control: workspaces.create_workspace(control, name, lenient=lenient)
    )
    click.echo(f"Created the workspace {name}.")


@workspace_group.command("update")
@click.argument("name")
@create_option("--lenient/--strict", default=None, help="The validation mode for new deliveries.")
@data_dir_option
def update_workspace(name: str, lenient: bool | None, data_dir: str | None) -> None:
    """Change a workspace's validation mode."""
    if lenient is None:
        raise click.UsageError("Pass --lenient or --strict.")
    run_with_control_plane(
        data_dir, lambda control: workspaces.set_validation_mode(control, name, lenient=lenient)
    )
    click.echo(f"The workspace {name} is now {_format_mode(lenient)}.")


@workspace_group.command("list")
@data_dir_option
def list_workspaces(data_dir: str | None) -> None:
    """List the workspaces."""
    rows = (
        (workspace.name, _format_mode(workspace.lenient), workspace.partition)
        for workspace in workspaces.list_workspaces(read_control_state(data_dir))
    )
    print_table(["NAME", "MODE", "PARTITION"], rows)


def _format_mode(lenient: bool) -> str:
    return "lenient" if lenient else "strict"
