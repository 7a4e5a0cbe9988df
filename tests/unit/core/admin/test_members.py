import asyncio

import pytest

from thalweg_core.admin.errors import WorkspaceNotFoundError
from thalweg_core.admin.members import list_members, remove_member, set_member
from thalweg_core.errors import InvalidArgumentError, NotFoundError
from thalweg_schemas.limits import MAX_LABEL_CHARACTERS
from thalweg_schemas.records.control import Membership


def test_set_member_replaces_role_in_one_workspace(control):
    for workspace, role in (("sales", "viewer"), ("lab", "viewer"), ("sales", "editor")):
        asyncio.run(set_member(control, workspace, "ada", role))
    expected = [Membership("lab", "ada", "viewer"), Membership("sales", "ada", "editor")]
    assert list_members(control.state) == expected
    assert list_members(control.state, "sales") == expected[1:]


@pytest.mark.parametrize(
    ("workspace", "user", "role", "error_type"),
    [
        ("missing", "ada", "viewer", WorkspaceNotFoundError),
        ("sales", "", "viewer", InvalidArgumentError),
        ("sales", "a\nb", "viewer", InvalidArgumentError),
        ("sales", "a" * (MAX_LABEL_CHARACTERS + 1), "viewer", InvalidArgumentError),
        ("sales", "ada", "owner", InvalidArgumentError),
    ],
)
def test_invalid_membership_is_not_written(control, workspace, user, role, error_type):
    with pytest.raises(error_type):
        asyncio.run(set_member(control, workspace, user, role))
    assert control.records == []


def test_second_removal_raises_not_found(control):
    asyncio.run(set_member(control, "sales", "ada", "viewer"))
    asyncio.run(remove_member(control, "sales", "ada"))
    assert list_members(control.state) == []
    with pytest.raises(NotFoundError):
        asyncio.run(remove_member(control, "sales", "ada"))


def test_listing_unknown_workspace_raises_not_found(control):
    with pytest.raises(WorkspaceNotFoundError):
        list_members(control.state, "missing")
