"""The records of the control topic. Their tags and field names are stored."""

from typing import Literal

import msgspec

Role = Literal["viewer", "editor", "administrator"]
ROLES: tuple[Role, ...] = ("viewer", "editor", "administrator")
SCOPES = ("read", "write", "metrics")
WORKSPACE_NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"

CONTROL_FORMAT_VERSION = 2  # version 2 added MaskingRules, SequenceJump and the rejection records


class Workspace(msgspec.Struct, tag="workspace", frozen=True):
    """Creates a workspace. The first record with a name wins."""

    name: str
    partition: int
    lenient: bool
    creation_id: str  # random and never served: identifies the winner of a race, and keys masking's HMAC


class WorkspaceMode(msgspec.Struct, tag="workspace_mode", frozen=True):
    name: str
    lenient: bool


class Membership(msgspec.Struct, tag="membership", frozen=True):
    workspace: str
    user: str
    role: Role | None  # None removes the member


class Token(msgspec.Struct, tag="token", frozen=True):
    """The claims of a token. The signed token is never stored."""

    id: str
    user: str
    workspace: str | None
    scopes: tuple[str, ...]
    expires_at: int
    connector: str | None = None
    provider: str | None = None
    key: str = ""  # the id of the key that signed it
    operator: bool = False  # an administrator of every workspace
    link: str | None = None  # the id of the sign-in link's token that was exchanged for this token


class Revocation(msgspec.Struct, tag="revocation", frozen=True):
    token_id: str


class Connector(msgspec.Struct, tag="connector", frozen=True):
    """Canonicalization of a connector's dataset names. With `fold_case`, the namespaces are lower case."""

    workspace: str
    id: str
    fold_case: bool = False
    namespaces: dict[str, str] = {}
    private_namespaces: tuple[str, ...] = ()

    def get_dataset_key(self, namespace: str, name: str) -> tuple[str, str, str]:
        """Return the canonical namespace and name, and this connector's id if the namespace is private.

        The third element is empty for a shared namespace.
        """
        if self.fold_case:
            namespace, name = namespace.lower(), name.lower()
        return (
            self.namespaces.get(namespace, namespace),
            name,
            self.id if namespace in self.private_namespaces else "",
        )


class Binding(msgspec.Struct, tag="binding", frozen=True):
    """Binds a source `topic` to `workspace`: each of its records becomes a delivery."""

    topic: str
    workspace: str | None  # None removes the binding
    connector: str | None = None
    provider: str | None = None


class Restore(msgspec.Struct, tag="restore", frozen=True):
    """Marks the start of a restore, or its end if `done` is true. In between, the log is incomplete."""

    backup_id: str
    done: bool


class MaskingRules(msgspec.Struct, tag="masking_rules", frozen=True):
    """Replaces the secret names and patterns that `workspace` adds to the built-in masking rules."""

    workspace: str
    names: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()


class SequenceJump(msgspec.Struct, tag="sequence_jump", frozen=True):
    """Written by a restore. In each partition, the record at `end_offsets` is numbered as `logical_offset`.

    A partition that `end_offsets` omits was empty.
    """

    end_offsets: dict[int, int]
    logical_offset: int


class RejectionRequest(msgspec.Struct, tag="rejection_request", frozen=True):
    """An operator's request to reject the delivery at `partition` and `offset` without parsing it."""

    workspace: str
    delivery_id: str
    partition: int
    offset: int
    reason: str
    actor: str
    requested_ms: int


class RejectionDecision(msgspec.Struct, tag="rejection_decision", frozen=True):
    """The projector's response to a RejectionRequest. The first decision for a `delivery_id` is final."""

    delivery_id: str
    is_applied: bool  # false if the delivery was committed before the projector read the request


ControlRecord = (
    Workspace
    | WorkspaceMode
    | Membership
    | Token
    | Revocation
    | Connector
    | Binding
    | Restore
    | MaskingRules
    | SequenceJump
    | RejectionRequest
    | RejectionDecision
)

encode_record = msgspec.json.Encoder().encode
decode_record = msgspec.json.Decoder(ControlRecord).decode
