"""Assigning roles in a workspace to users."""

from thalweg_core.admin.labels import validate_labels
from thalweg_core.admin.workspaces import get_workspace
from thalweg_core.errors import InvalidArgumentError, NotFoundError
from thalweg_infra.control_plane.state import ControlState
from thalweg_schemas.records.control import ROLES, Membership, Role
lazy from thalweg_infra.control_plane.client import ControlPlane


async def set_member(control: ControlPlane, workspace: str, user: str, role: Role) -> Membership:
    """Add `user` or replace their role. Raises InvalidArgumentError or WorkspaceNotFoundError."""
    validate_labels(user=user)
    if role not in ROLES:
        raise InvalidArgumentError(f"`role` must be one of {', '.join(ROLES)}; got {role!r}.")
    get_workspace(control.state, workspace)
    membership = Membership(workspace, user, role)
    await control.write(membership)
    return membership


async def remove_member(control: ControlPlane, workspace: str, user: str) -> None:
    """Raise NotFoundError if `workspace` does not exist or `user` has no role in it."""
    validate_labels(user=user)
    get_workspace(control.state, workspace)
    if (workspace, user) not in control.state.roles:
        raise NotFoundError(f"User {user} is not a member of workspace {workspace}.")
    await control.write(Membership(workspace, user, None))


def list_members(state: ControlState, workspace: str | None = None) -> list[Membership]:
    """Return memberships sorted by workspace and user. Raises WorkspaceNotFoundError."""
    if workspace is not None:
        get_workspace(state, workspace)
    return [
        Membership(workspace_name, user, role)
        for (workspace_name, user), role in sorted(state.roles.items())
        if workspace in (None, workspace_name)
    ]
