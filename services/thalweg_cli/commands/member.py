"""`thalweg member`."""

import click

from thalweg_cli.control_plane import read_control_state, run_with_control_plane
from thalweg_cli.options import create_option, data_dir_option, parse_label, workspace_option
from thalweg_cli.output import print_table
from thalweg_schemas.records.control import ROLES, Role
lazy from thalweg_core.admin import members


@click.group("member")
def member_group() -> None:
    """Assign workspace roles to users."""


@member_group.command("set")
@click.argument("user", type=parse_label)
@workspace_option
@create_option("--role", required=True, type=click.Choice(ROLES))
@data_dir_option
def set_member(user: str, workspace: str, role: Role, data_dir: str | None) -> None:
    """Add a member, or change a member's role."""
    run_with_control_plane(data_dir, lambda control: members.set_member(control, workspace, user, role))
    click.echo(f"{user} now has the role {role} in {workspace}.")


@member_group.command("remove")
@click.argument("user", type=parse_label)
@workspace_option
@data_dir_option
def remove_member(user: str, workspace: str, data_dir: str | None) -> None:
    """Remove a user's role. Their tokens stop working in this workspace."""
    run_with_control_plane(data_dir, lambda control: members.remove_member(control, workspace, user))
    click.echo(f"Removed {user} from {workspace}.")


@member_group.command("list")
@create_option("--workspace", help="Only this workspace's members.")
@data_dir_option
def list_members(workspace: str | None, data_dir: str | None) -> None:
    """List members and their roles."""
    memberships = members.list_members(read_control_state(data_dir), workspace)
    print_table(
        ["WORKSPACE", "USER", "ROLE"],
        ((member.workspace, member.user, member.role) for member in memberships),
    )
