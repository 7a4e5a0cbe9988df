"""Creating, updating and listing workspaces."""

import re

from thalweg_core.admin.errors import WorkspaceNotFoundError
from thalweg_core.errors import ConflictError, InvalidArgumentError
from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.logging_config import escape_unprintable
from thalweg_schemas.records.control import WORKSPACE_NAME_PATTERN, Workspace, WorkspaceMode
lazy from thalweg_infra.control_plane.client import ControlPlane


def get_workspace(state: ControlState, name: str) -> Workspace:
    """Raise WorkspaceNotFoundError if no workspace has `name`."""
    if name not in state.workspaces:
        raise WorkspaceNotFoundError(f"There is no workspace {escape_unprintable(name)}.")
    return state.workspaces[name]


def list_workspaces(state: ControlState) -> list[Workspace]:
    """Return every workspace, sorted by name."""
    return [state.workspaces[name] for name in sorted(state.workspaces)]


def select_workspaces(state: ControlState, name: str | None) -> list[Workspace]:
    """Return the workspace `name`, or every workspace if it is None. Raises WorkspaceNotFoundError."""
    return list_workspaces(state) if name is None else [get_workspace(state, name)]


async def create_workspace(control: ControlPlane, name: str, *, lenient: bool = False) -> Workspace:
    """Raise InvalidArgumentError if `name` is malformed, and ConflictError if it is in use."""
    if not re.fullmatch(WORKSPACE_NAME_PATTERN, name):
        raise InvalidArgumentError(
            f"Workspace name {name!r} must have 1 to 100 letters, digits, dots, dashes or underscores, "
            "and start with a letter or a digit."
        )
    if not await control.create_workspace(name, lenient=lenient):
        raise ConflictError(f"The workspace {name} exists already.")
    return control.state.workspaces[name]


async def set_validation_mode(control: ControlPlane, name: str, *, lenient: bool) -> Workspace:
    """Set the mode for deliveries received from now on. Raises WorkspaceNotFoundError."""
    get_workspace(control.state, name)
    await control.write(WorkspaceMode(name, lenient))
    return control.state.workspaces[name]
