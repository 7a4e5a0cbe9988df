import asyncio

import pytest

from thalweg_core.admin.errors import WorkspaceNotFoundError
from thalweg_core.admin.workspaces import (
    create_workspace,
    get_workspace,
    select_workspaces,
    set_validation_mode,
)
from thalweg_core.errors import ConflictError, InvalidArgumentError


def test_created_workspace_is_listed_in_name_order(control):
    assert asyncio.run(create_workspace(control, "ml", lenient=True)).lenient
    assert [workspace.name for workspace in select_workspaces(control.state, None)] == ["lab", "ml", "sales"]
    assert [workspace.name for workspace in select_workspaces(control.state, "ml")] == ["ml"]


@pytest.mark.parametrize("name", ["", "a/b", "-a", "a\n", "a" * 101])
def test_malformed_name_raises_invalid_argument(control, name):
    with pytest.raises(InvalidArgumentError):
        asyncio.run(create_workspace(control, name))
    assert control.records == []


def test_existing_name_raises_conflict(control):
    with pytest.raises(ConflictError):
        asyncio.run(create_workspace(control, "sales"))


def test_set_validation_mode_requires_existing_workspace(control):
    assert asyncio.run(set_validation_mode(control, "sales", lenient=True)).lenient
    with pytest.raises(WorkspaceNotFoundError):
        asyncio.run(set_validation_mode(control, "missing", lenient=True))
    assert len(control.records) == 1


def test_not_found_message_escapes_control_characters(control):
    with pytest.raises(WorkspaceNotFoundError) as raised:
        get_workspace(control.state, "a\x1b[2J")
    assert str(raised.value).isprintable()
