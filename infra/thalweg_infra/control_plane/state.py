"""The in-memory state that results from applying the control topic's records in order."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec

from thalweg_schemas.records.control import (
    Binding,
    Connector,
    ControlRecord,
    MaskingRules,
    Membership,
    RejectionDecision,
    RejectionRequest,
    Restore,
    Revocation,
    Role,
    SequenceJump,
    Token,
    Workspace,
    WorkspaceMode,
)


@dataclass
class ControlState:
    workspaces: dict[str, Workspace] = field(default_factory=dict)
    roles: dict[tuple[str, str], Role] = field(default_factory=dict)  # by workspace and user
    tokens: dict[str, Token] = field(default_factory=dict)
    revoked_token_ids: set[str] = field(default_factory=set)
    connectors: dict[str, dict[str, Connector]] = field(default_factory=dict)  # by workspace, then by id
    connector_revision: int = 0
    bindings: dict[str, Binding] = field(default_factory=dict)  # by topic
    restoring_backup_id: str | None = None
    # By workspace. Every revision is kept, because a replay uses the one that each delivery names.
    masking_revisions: dict[str, list[MaskingRules]] = field(default_factory=dict)
    sequence_jumps: list[SequenceJump] = field(default_factory=list)
    rejection_requests: dict[str, RejectionRequest] = field(default_factory=dict)  # by delivery id
    rejection_decisions: dict[str, bool] = field(default_factory=dict)  # by delivery id

    def apply(self, record: ControlRecord) -> None:
        match record:
            case Workspace():
                self.workspaces.setdefault(record.name, record)
            case WorkspaceMode(name, lenient):
                if name in self.workspaces:
                    self.workspaces[name] = msgspec.structs.replace(self.workspaces[name], lenient=lenient)
            case Membership(workspace, user, role):
                if role is None:
                    self.roles.pop((workspace, user), None)
                elif workspace in self.workspaces:
                    self.roles[workspace, user] = role
            case Token(link=None):
                self.tokens[record.id] = record
            case Token(link=str(link)) if link not in self.revoked_token_ids:  # a sign-in link is single-use
                self.tokens[record.id] = record
                self.revoked_token_ids.add(link)
            case Revocation(token_id):
                self.revoked_token_ids.add(token_id)
            case Connector():
                self.connectors[record.workspace] = self.connectors.get(record.workspace, {}) | {
                    record.id: record
                }
                self.connector_revision += 1
            case Binding(topic, None):
                self.bindings.pop(topic, None)
            case Binding():
                self.bindings[record.topic] = record
            case Restore(backup_id, done):
                self.restoring_backup_id = None if done else backup_id
            case MaskingRules():
                self.masking_revisions.setdefault(record.workspace, []).append(record)
            case SequenceJump():
                self.sequence_jumps.append(record)
            case RejectionRequest():
                self.rejection_requests.setdefault(record.delivery_id, record)
            case RejectionDecision(delivery_id, is_applied):
                self.rejection_decisions.setdefault(delivery_id, is_applied)

    def list_undecided_rejections(self, partition: int) -> list[RejectionRequest]:
        return [
            request
            for request in self.rejection_requests.values()
            if request.partition == partition and request.delivery_id not in self.rejection_decisions
        ]

    def get_masking_revision(self, workspace: str) -> int:
        """Return the number of the current masking rules of `workspace`, or 0 if it never had any."""
        return len(self.masking_revisions.get(workspace, ()))

    def get_masking_rules(self, workspace: str, revision: int) -> MaskingRules:
        """Return the rules of `workspace` at `revision`. Revision 0 has no names and no patterns."""
        return self.masking_revisions[workspace][revision - 1] if revision else MaskingRules(workspace)

    def choose_partition(self, partition_count: int) -> int:
        """Return the lowest partition among those with the fewest workspaces."""
        workspace_counts = Counter(workspace.partition for workspace in self.workspaces.values())
        return min(range(partition_count), key=lambda partition: workspace_counts[partition])
