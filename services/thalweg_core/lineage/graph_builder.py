"""Accumulates the result of a traversal within its size limits."""

from collections.abc import Callable, Hashable
from typing import Literal

from thalweg_core.catalog.results import Node

Direction = Literal["upstream", "downstream"]

_MAX_EDGES_PER_NODE = 10


class GraphBuilder[N: Hashable, L: Hashable, V]:
    """A multigraph with nodes of type `N`, in insertion order.

    A label of type `L` distinguishes parallel edges, and each edge has a value of type `V`.
    """

    def __init__(self, max_nodes: int) -> None:
        self.nodes: dict[N, None] = {}  # an ordered set
        self.edges: dict[tuple[N, N, L], V] = {}
        self.is_truncated = False
        self._max_nodes = max_nodes
        self._max_edges = max_nodes * _MAX_EDGES_PER_NODE

    def add_start_node(self, node: N) -> None:
        self.nodes[node] = None

    def add_edge(self, source: N, target: N, label: L, value: V) -> bool:
        """Add the edge and its nodes. If that would exceed a limit, set `is_truncated` and return False."""
        if (source, target, label) in self.edges:
            return True
        new_node_count = (source not in self.nodes) + (target not in self.nodes and target != source)
        if len(self.nodes) + new_node_count > self._max_nodes or len(self.edges) >= self._max_edges:
            self.is_truncated = True
            return False
        self.nodes[source] = self.nodes[target] = None
        self.edges[source, target, label] = value
        return True

    def convert_nodes(self, to_node: Callable[[N], Node]) -> dict[N, Node]:
        return {node: to_node(node) for node in self.nodes}


def orient_edge[N](direction: Direction, current: N, neighbor: N) -> tuple[N, N]:
    """Return `(source, target)` of the edge that a traversal follows from `current` to `neighbor`.

    It is its own inverse: given `(source, target)`, it returns `(current, neighbor)`.
    """
    return (current, neighbor) if direction == "downstream" else (neighbor, current)
