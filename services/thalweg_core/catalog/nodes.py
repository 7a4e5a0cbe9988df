"""The in-memory graph model: nodes as reported, nodes after alias resolution, and edge sets."""

from typing import Literal

from thalweg_infra.clickhouse.tables.edge_sets import StoredEdgeSet
from thalweg_schemas.ids import derive_uint64

NodeKind = Literal["job", "dataset"]
NodeKey = tuple[str, str, str]  # (namespace, name, connector); connector is "" outside private namespaces
NamePriority = tuple[bool, bool]  # the lowest value wins


class RawNode:
    """A job or a dataset under one name, exactly as one connector sent it."""

    __slots__ = (
        "canonical",
        "connector",
        "id",
        "is_reported",
        "is_table_name",
        "kind",
        "name",
        "namespace",
        "owned_edge_sets",
        "readers",
        "writers",
    )
    canonical: CanonicalNode  # assigned by AliasResolver

    def __init__(
        self, node_id: int, kind: NodeKind, connector: str, namespace: str, name: str, *, is_reported: bool
    ) -> None:
        self.id = node_id
        self.kind = kind
        self.connector = connector
        self.namespace = namespace
        self.name = name
        self.is_reported = is_reported  # false if the name has only appeared as a link target
        self.is_table_name = False  # true for the target of a symlink of type TABLE
        self.readers: list[EdgeSet] = []  # the edge sets that have this node as an input
        self.writers: list[EdgeSet] = []  # the edge sets that have this node as an output
        self.owned_edge_sets: list[EdgeSet] = []

    @property
    def priority(self) -> NamePriority:
        """A reported name takes precedence over a link target, and a table name over a storage location."""
        return not self.is_reported, not self.is_table_name


class CanonicalNode:
    """All raw nodes that denote one dataset or job. The API returns it under `key`."""

    __slots__ = ("key", "kind", "members", "priority")

    def __init__(self, node: RawNode, key: NodeKey) -> None:
        self.kind = node.kind
        self.key = key
        self.members = [node]  # a job has exactly one
        self.priority = node.priority

    @property
    def id(self) -> str:
        return f"{self.kind}:{derive_uint64(*self.key):016x}"

    def list_readers(self) -> list[EdgeSet]:
        return [edge_set for node in self.members for edge_set in node.readers]

    def list_writers(self) -> list[EdgeSet]:
        return [edge_set for node in self.members for edge_set in node.writers]

    def list_aliases(self) -> list[tuple[str, str]]:
        """Return the sorted `(namespace, name)` of the members, except the canonical one."""
        return sorted({(node.namespace, node.name) for node in self.members} - {self.key[:2]})

    def has_name(self, namespace: str, name: str) -> bool:
        """Return whether this is exactly the canonical name or the name of a member."""
        return self.key[:2] == (namespace, name) or any(
            (node.namespace, node.name) == (namespace, name) for node in self.members
        )


class EdgeSet:
    """The inputs and outputs that an event reported for `owner`.

    `owner` is a job, or a dataset whose inputs lead directly to it.
    """

    __slots__ = ("co_occurrences", "has_columns", "id", "inputs", "outputs", "owner", "position")

    def __init__(self, stored: StoredEdgeSet, nodes: dict[int, RawNode]) -> None:
        self.id = stored.id
        self.position = stored.position
        self.has_columns = stored.has_columns
        self.owner = nodes[stored.owner]
        self.inputs = tuple([nodes[node_id] for node_id in stored.inputs])
        self.outputs = tuple([nodes[node_id] for node_id in stored.outputs])
        # The maximal groups of edge sets that include this one and occurred in a single run.
        self.co_occurrences: tuple[frozenset[EdgeSet], ...] = ()
