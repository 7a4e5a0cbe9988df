"""Rows of the derived tables for runs, the catalog and the graph. Field names are column names.

An edge set (`shape` in table and column names) is the inputs and outputs of one node in one event.
The runs of a job mostly repeat one edge set, so it is stored once, and each event adds only a timestamp.
"""

from typing import Literal, NamedTuple

RunStatus = Literal["RUNNING", "COMPLETE", "ABORT", "FAIL"]
RunKind = Literal["openlineage", "lab", "declaration"]
LinkKind = Literal["table", "alias", "together"]

# Between events with equal timestamps, the status with the higher index takes precedence.
RUN_STATUSES: tuple[RunStatus, ...] = ("RUNNING", "COMPLETE", "ABORT", "FAIL")
ALL_COLUMNS = "*"


class Generation(NamedTuple):
    """One version of a workspace's derived tables. A rebuild writes the next generation alongside it."""

    workspace: str
    generation: int


class NodeRow(NamedTuple):
    workspace: str
    generation: int
    position: int
    id: int
    kind: Literal["job", "dataset"]
    connector: str
    namespace: str
    name: str
    reported: bool  # false for a name that is only the target of a symlink
    # ClickHouse and Python case-fold some letters differently, so Python's result is stored.
    folded_namespace: str
    folded_name: str


class LinkRow(NamedTuple):
    """A dataset and its symlink (`table` or `alias`), or edge sets that co-occur in a run (`together`)."""

    workspace: str
    generation: int
    position: int
    id: int
    kind: LinkKind
    members: list[int]


class ColumnEdge(NamedTuple):
    source: int
    source_column: str
    target: int
    target_column: str
    indirect: bool


class EdgeSetRow(NamedTuple):
    workspace: str
    generation: int
    position: int
    id: int
    owner: int  # the node id of a job, or of a dataset whose sources were reported without a job
    inputs: list[int]
    outputs: list[int]
    has_columns: bool
    columns: list[ColumnEdge]


class ObservationRow(NamedTuple):
    """The first and last time at which an edge set, or one value of a node's facet, was observed."""

    workspace: str
    generation: int
    is_facet: bool
    owner: int
    digest: int
    first_ns: bytes  # Int128, which MsgPack lacks: nanoseconds of the years 1 to 9999 overflow 64 bits
    last_ns: bytes
    name: str = ""  # `name` and `body` are written with the first observation only
    body: bytes = b""


class QualityRow(NamedTuple):
    workspace: str
    generation: int
    dataset: int
    time_us: int
    id: int
    run_id: str
    assertion: str
    name: str
    column: str
    success: bool
    severity: str
    expected: str
    actual: str


class RunRow(NamedTuple):
    workspace: str
    generation: int
    run_id: str
    run_key: int
    age: int  # the negated start time in microseconds, which sorts the newest run first
    version: int
    gone: bool  # a tombstone: the run is no longer indexed under this start time or parent
    owners: list[int]
    parent_key: int
    kind: RunKind
    job: int
    status: RunStatus
    started_us: int | None
    ended_us: int | None
    last_us: int
    wrote_us: int | None
    event_count: int
    parent: str
    error: str
    providers: list[str]
    shapes: list[int]  # edge set ids
    moves: list[int]  # see encode_status_transition
    state: bytes
    is_owner_only: bool = False  # the row is indexed under its `owners` only


class RebuildRow(NamedTuple):
    """A generation that is complete up to `position`. The projector finishes it and switches to it."""

    workspace: str
    generation: int
    position: int


class ConnectorRow(NamedTuple):
    workspace: str
    connector: str
    version: int
    fold_case: bool
    namespaces: dict[str, str]
    private_namespaces: tuple[str, ...]


def get_run_key(run_id: str) -> int:
    """Return the high 64 bits of `run_id`. In a UUIDv7 they are its time, which clusters recent runs."""
    return int(run_id[:18].replace("-", ""), 16) if run_id else 0


def encode_status_transition(position: int, old_status: int | None, new_status: int) -> int:
    """Pack a transition into an integer that sorts by `position`.

    The statuses are indexes in RUN_STATUSES. `old_status` is None for a new run.
    """
    return (position * 8 + (7 if old_status is None else old_status)) * 8 + new_status


def encode_int128(number: int) -> bytes:
    return number.to_bytes(16, "little", signed=True)
