"""Breadth-first traversal of datasets and jobs."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence

from msgspec import UNSET

from thalweg_core.catalog.nodes import CanonicalNode, EdgeSet, NodeKey, RawNode
from thalweg_core.catalog.results import LatestRun, Node
from thalweg_core.catalog.topology import Topology
from thalweg_core.lineage.graph_builder import Direction, GraphBuilder, orient_edge
from thalweg_core.lineage.results import Edge, Graph
from thalweg_core.lineage.time_filter import EdgeSetFilter, TimeRange
from thalweg_core.time_spans import TimeSpan, merge_time_spans
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import observations, runs
from thalweg_schemas.run_state import RunState
from thalweg_schemas.timestamps import format_ns

_NodePair = tuple[CanonicalNode, CanonicalNode]


class DatasetTraversal:
    """The state of one query. Call `traverse` or `add_run`, then `build_graph`."""

    def __init__(
        self, clickhouse: ClickHouse, topology: Topology, time_range: TimeRange, max_nodes: int
    ) -> None:
        self._clickhouse = clickhouse
        self._topology = topology
        self._time_range = time_range
        self._filter = EdgeSetFilter(clickhouse, topology, time_range)
        self._builder: GraphBuilder[CanonicalNode, None, None] = GraphBuilder(max_nodes)

    async def traverse(self, start: CanonicalNode, directions: Sequence[Direction], depth: int) -> None:
        """Add what is within `depth` hops of `start` in each direction. One hop passes through one job."""
        await self._filter.prefetch_edge_sets(_iter_reachable_edge_sets(start, directions, depth))
        self._builder.add_start_node(start)
        for direction in directions:
            await self._traverse_direction(start, direction, depth)

    def add_run(self, state: RunState) -> None:
        """Add the run's job and the edges of all its events."""
        if state.job and (job := self._topology.nodes.get(state.job[1])):
            self._builder.add_start_node(job.canonical)
        edges = {
            edge for edge_set in self._topology.get_run_edge_sets(state) for edge in _list_edges(edge_set)
        }
        for source, target in sorted(edges, key=_get_sort_key):
            self._builder.add_edge(source, target, None, None)

    async def build_graph(self, *, include_runs: bool = False) -> Graph:
        """With `include_runs`, each job gets its latest run as of the end of the time range."""
        builder = self._builder
        job_ids = [node.members[0].id for node in builder.nodes if node.kind == "job"] if include_runs else []
        spans, latest_runs = await asyncio.gather(
            self._load_edge_spans(),
            runs.get_latest_runs(
                self._clickhouse, self._topology.generation, job_ids, self._time_range.end_us
            ),
        )
        nodes = builder.convert_nodes(Node.from_canonical)
        for canonical, node in nodes.items():
            if latest_run := latest_runs.get(canonical.members[0].id):
                node.latest_run = LatestRun(*latest_run)

        # The edges of an edge set usually share a span, so each distinct span is formatted once.
        timestamps = {span: (format_ns(span[0]), format_ns(span[1])) for span in set(spans.values())}
        edges = []
        for source, target, _ in builder.edges:
            span = spans.get((source, target))
            first, last = timestamps[span] if span else (UNSET, UNSET)
            edges.append(Edge(nodes[source].id, nodes[target].id, first_seen_at=first, last_seen_at=last))
        return Graph(list(nodes.values()), edges, builder.is_truncated)

    async def _traverse_direction(self, start: CanonicalNode, direction: Direction, depth: int) -> None:
        """Each hop enters jobs by the edge sets next to the frontier, and exits by the co-occurring ones."""
        frontier, visited_nodes, visited_edge_sets = [start], {start}, set[EdgeSet]()
        for _ in range(depth):
            candidates = [
                (node, edge_set) for node in frontier for edge_set in _get_next_edge_sets(node, direction)
            ]
            selected = await self._filter.select_edge_sets({edge_set for _, edge_set in candidates})
            exit_edge_sets = self._filter.get_co_occurring_edge_sets(selected) - visited_edge_sets
            visited_edge_sets |= exit_edge_sets

            # An edge set that a dataset owns has no job: its inputs lead directly to that dataset.
            entry_edges = {
                (node, edge_set.owner.canonical)
                for node, edge_set in candidates
                if edge_set in selected and _has_entry_edge(node, edge_set, direction)
            }
            exit_edges = {
                (edge_set.owner.canonical, neighbor.canonical)
                for edge_set in exit_edge_sets
                for neighbor in _get_next_nodes(edge_set, direction)
            }
            frontier = []
            for edges, is_exit in (entry_edges, False), (exit_edges, True):
                for node, neighbor in sorted(edges, key=_get_sort_key):
                    if not self._builder.add_edge(*orient_edge(direction, node, neighbor), None, None):
                        return
                    if neighbor not in visited_nodes and (is_exit or neighbor.kind == "dataset"):
                        visited_nodes.add(neighbor)
                        frontier.append(neighbor)
            if not frontier:
                return

    async def _load_edge_spans(self) -> dict[_NodePair, TimeSpan]:
        """Return each edge's span over all edge sets that contain it, including those not traversed."""
        graph_edges = self._builder.edges
        edges_by_set_id = {
            edge_set.id: edges
            for node in self._builder.nodes
            for member in node.members
            for edge_set in member.owned_edge_sets
            if (edges := [edge for edge in _list_edges(edge_set) if (*edge, None) in graph_edges])
        }
        spans_by_set_id = await observations.get_edge_set_time_ranges(
            self._clickhouse, self._topology.generation, edges_by_set_id.keys()
        )
        spans: dict[_NodePair, TimeSpan] = {}
        for edge_set_id, span in spans_by_set_id.items():
            for edge in edges_by_set_id[edge_set_id]:
                spans[edge] = merge_time_spans(span, spans[edge]) if edge in spans else span
        return spans


def get_adjacent_edge_sets(dataset: CanonicalNode, direction: Direction) -> list[EdgeSet]:
    return dataset.list_readers() if direction == "downstream" else dataset.list_writers()


def _iter_reachable_edge_sets(
    start: CanonicalNode, directions: Iterable[Direction], depth: int
) -> Iterator[EdgeSet]:
    """Yield an approximation of the edge sets that a traversal reaches, ignoring time and co-occurrence."""
    for direction in directions:
        frontier, visited = {start}, set[EdgeSet]()
        for _ in range(depth):
            edge_sets = {
                edge_set for node in frontier for edge_set in _get_next_edge_sets(node, direction)
            } - visited
            yield from edge_sets
            visited |= edge_sets
            frontier = {
                node.canonical for edge_set in edge_sets for node in _get_next_nodes(edge_set, direction)
            }


def _get_next_edge_sets(node: CanonicalNode, direction: Direction) -> list[EdgeSet]:
    return node.members[0].owned_edge_sets if node.kind == "job" else get_adjacent_edge_sets(node, direction)


def _has_entry_edge(node: CanonicalNode, edge_set: EdgeSet, direction: Direction) -> bool:
    """Return whether an edge in `direction` leads from `node` to the owner of the adjacent `edge_set`."""
    return node.kind == "dataset" and (direction == "downstream" or edge_set.owner.kind == "job")


def _get_next_nodes(edge_set: EdgeSet, direction: Direction) -> tuple[RawNode, ...]:
    if direction == "upstream":
        return edge_set.inputs
    return edge_set.outputs if edge_set.owner.kind == "job" else ()


def _list_edges(edge_set: EdgeSet) -> list[_NodePair]:
    owner = edge_set.owner.canonical
    input_edges = [(node.canonical, owner) for node in edge_set.inputs]
    return input_edges + [(owner, node.canonical) for node in _get_next_nodes(edge_set, "downstream")]


def _get_sort_key(edge: _NodePair) -> tuple[NodeKey, NodeKey, str, str]:
    """Sorting makes truncation independent of the order in which the events arrived."""
    return edge[0].key, edge[1].key, edge[0].kind, edge[1].kind
