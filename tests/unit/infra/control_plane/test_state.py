import pytest

from thalweg_infra.control_plane.state import ControlState
from thalweg_schemas.records.control import (
    Binding,
    Connector,
    MaskingRules,
    Membership,
    RejectionDecision,
    RejectionRequest,
    Restore,
    Revocation,
    Token,
    Workspace,
    WorkspaceMode,
)

LAB = Workspace("lab", 0, False, "first")


def build_state(*records):
    state = ControlState()
    for record in records:
        state.apply(record)
    return state


def make_session_token(token_id):
    return Token(token_id, "operator", None, ("read",), 0, link="link")


def make_rejection_request(delivery_id, partition):
    return RejectionRequest("lab", delivery_id, partition, 0, "reason", "ada", 0)


def test_first_workspace_record_with_name_wins():
    assert build_state(LAB, Workspace("lab", 1, True, "second")).workspaces == {"lab": LAB}


def test_workspace_mode_changes_only_lenient():
    state = build_state(LAB, WorkspaceMode("lab", True))
    assert state.workspaces == {"lab": Workspace("lab", 0, True, "first")}


def test_records_before_workspace_creation_are_ignored():
    state = build_state(WorkspaceMode("lab", True), Membership("lab", "ada", "editor"), LAB)
    assert (state.workspaces, state.roles) == ({"lab": LAB}, {})


def test_membership_is_replaced_and_removed():
    state = build_state(LAB, Membership("lab", "ada", "editor"), Membership("lab", "ada", "viewer"))
    assert state.roles == {("lab", "ada"): "viewer"}
    state.apply(Membership("lab", "ada", None))
    assert state.roles == {}


def test_sign_in_link_creates_only_first_session():
    assert list(build_state(make_session_token("first"), make_session_token("second")).tokens) == ["first"]


def test_revoked_sign_in_link_creates_no_session():
    assert build_state(Revocation("link"), make_session_token("first")).tokens == {}


def test_connector_record_advances_revision_without_mutating_earlier_mapping():
    state = build_state(Connector("lab", "spark"))
    earlier_connectors = state.connectors["lab"]
    state.apply(Connector("lab", "dbt"))
    assert (list(earlier_connectors), list(state.connectors["lab"])) == (["spark"], ["spark", "dbt"])
    assert state.connector_revision == 2


def test_binding_without_workspace_removes_binding():
    state = build_state(Binding("a", "lab"), Binding("b", "lab"), Binding("a", None))
    assert list(state.bindings) == ["b"]


def test_restore_is_pending_until_done():
    state = build_state(Restore("backup", done=False))
    assert state.restoring_backup_id == "backup"
    state.apply(Restore("backup", done=True))
    assert state.restoring_backup_id is None


def test_every_masking_revision_remains_readable():
    revisions = [MaskingRules("lab"), MaskingRules("lab", ("pin",)), MaskingRules("lab", ("otp",))]
    state = build_state(*revisions[1:])
    assert (state.get_masking_revision("lab"), state.get_masking_revision("other")) == (2, 0)
    assert [state.get_masking_rules("lab", revision) for revision in range(3)] == revisions


def test_first_rejection_decision_is_final():
    state = build_state(RejectionDecision("a", False), RejectionDecision("a", True))
    assert state.rejection_decisions == {"a": False}


def test_undecided_rejections_exclude_decided_and_other_partitions():
    requests = [
        make_rejection_request("a", 0),
        make_rejection_request("b", 0),
        make_rejection_request("c", 1),
    ]
    assert build_state(*requests, RejectionDecision("a", False)).list_undecided_rejections(0) == [requests[1]]


@pytest.mark.parametrize(("used_partitions", "expected"), [([], 0), ([0, 2], 1), ([0, 0, 1, 1, 2], 2)])
def test_choose_partition_returns_least_used(used_partitions, expected):
    state = build_state(
        *(Workspace(f"w{index}", partition, False, "id") for index, partition in enumerate(used_partitions))
    )
    assert state.choose_partition(3) == expected
