"""Breadth-first traversal of column lineage."""

import functools
from collections.abc import Sequence

from msgspec import UNSET

from thalweg_core.catalog.datasets import list_schema_columns
from thalweg_core.catalog.nodes import CanonicalNode, EdgeSet, NodeKey
from thalweg_core.catalog.results import Named, Node
from thalweg_core.catalog.topology import Topology
from thalweg_core.lineage.dataset_traversal import get_adjacent_edge_sets
from thalweg_core.lineage.graph_builder import Direction, GraphBuilder, orient_edge
from thalweg_core.lineage.results import Edge, Graph
from thalweg_core.lineage.time_filter import EdgeSetFilter, TimeRange
from thalweg_core.time_spans import merge_time_spans
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import observations
from thalweg_infra.clickhouse.tables.edge_sets import get_column_edges
from thalweg_schemas.ids import derive_uint64
from thalweg_schemas.rows.graph import ALL_COLUMNS
from thalweg_schemas.timestamps import format_ns

Column = tuple[CanonicalNode, str]  # (dataset, column name)

_Dependency = tuple[Column, Column, bool]  # (source, target, is_indirect)
_Hop = tuple[Column, Column, CanonicalNode]  # (frontier column, neighbor, owner of the edge set)
_Occurrence = tuple[int, bool]  # (edge set id, is_indirect)


class ColumnTraversal:
    """The state of one query. Call `find_column` and `traverse`, then `build_graph`."""

    def __init__(
        self, clickhouse: ClickHouse, topology: Topology, time_range: TimeRange, max_nodes: int
    ) -> None:
        self._clickhouse = clickhouse
        self._topology = topology
        self._filter = EdgeSetFilter(clickhouse, topology, time_range)
        self._builder: GraphBuilder[Column, CanonicalNode, list[_Occurrence]] = GraphBuilder(max_nodes)
        self._dependencies: dict[EdgeSet, list[_Dependency]] = {}
        self._jobs_without_columns: set[CanonicalNode] = set()

    async def find_column(self, dataset: CanonicalNode, name: str) -> Column | None:
        """Return the column if any column lineage or schema version has it, otherwise None.

        If a connector of the dataset folds case, `name` also matches in lower case.
        """
        resolver = self._topology.resolvers["dataset"]
        folds_case = any(resolver.get_rules(node.connector).fold_case for node in dataset.members)
        normalized_name = name.lower() if folds_case else name
        lineage_columns = await self._list_lineage_columns(dataset)
        for candidate in name, normalized_name:
            if candidate in lineage_columns:
                return dataset, candidate
        for schema_column in await list_schema_columns(self._clickhouse, self._topology, dataset):
            if (schema_column.lower() if folds_case else schema_column) == normalized_name:
                return dataset, normalized_name
        return None

    async def traverse(self, start: Column, directions: Sequence[Direction], depth: int) -> None:
        """Add what is within `depth` hops of `start` in each direction."""
        self._builder.add_start_node(start)
        for direction in directions:
            await self._traverse_direction(start, direction, depth)

    async def build_graph(self) -> Graph:
        builder = self._builder
        edge_set_ids = {
            edge_set_id for occurrences in builder.edges.values() for edge_set_id, _ in occurrences
        }
        spans = await observations.get_edge_set_time_ranges(
            self._clickhouse, self._topology.generation, edge_set_ids
        )
        nodes = builder.convert_nodes(_to_node)
        edges = []
        for (source, target, owner), occurrences in builder.edges.items():
            first_ns, last_ns = functools.reduce(
                merge_time_spans, (spans[set_id] for set_id, _ in occurrences)
            )
            edges.append(
                Edge(
                    nodes[source].id,
                    nodes[target].id,
                    job=Named(*owner.key[:2]) if owner.kind == "job" else None,
                    indirect=all(is_indirect for _, is_indirect in occurrences),
                    first_seen_at=format_ns(first_ns),
                    last_seen_at=format_ns(last_ns),
                )
            )
        unknown = [
            Node.from_canonical(job) for job in sorted(self._jobs_without_columns, key=lambda job: job.key)
        ]
        return Graph(list(nodes.values()), edges, builder.is_truncated, unknown)

    async def _traverse_direction(self, start: Column, direction: Direction, depth: int) -> None:
        frontier, visited = {start}, {start}
        for _ in range(depth):
            hops = await self._find_hops(frontier, direction)
            frontier = set()
            for hop in sorted(hops, key=_get_sort_key):
                column, neighbor, owner = hop
                if not self._builder.add_edge(*orient_edge(direction, column, neighbor), owner, hops[hop]):
                    return
                if neighbor not in visited:
                    frontier.add(neighbor)
            visited |= frontier
            if not frontier:
                return

    async def _find_hops(self, frontier: set[Column], direction: Direction) -> dict[_Hop, list[_Occurrence]]:
        """Return the hops that leave `frontier`, and record the adjacent jobs without column lineage."""
        datasets = {dataset for dataset, _ in frontier}
        edge_sets = await self._filter.select_edge_sets(
            {edge_set for dataset in datasets for edge_set in get_adjacent_edge_sets(dataset, direction)}
        )
        await self._load_dependencies(edge_sets)
        for dataset in datasets:
            self._record_jobs_without_columns(
                edge_sets.intersection(get_adjacent_edge_sets(dataset, direction))
            )

        hops: dict[_Hop, list[_Occurrence]] = {}
        for edge_set in edge_sets:
            for source, target, is_indirect in self._dependencies.get(edge_set, ()):
                endpoint, neighbor = orient_edge(direction, source, target)
                if endpoint[0] in datasets:
                    for column in _match_columns(endpoint, frontier):
                        hop = column, neighbor, edge_set.owner.canonical
                        hops.setdefault(hop, []).append((edge_set.id, is_indirect))
        return hops

    def _record_jobs_without_columns(self, edge_sets: set[EdgeSet]) -> None:
        co_occurring = self._filter.get_co_occurring_edge_sets(edge_sets)
        owners_with_columns = {edge_set.owner for edge_set in co_occurring if edge_set.has_columns}
        owners = {edge_set.owner for edge_set in edge_sets} - owners_with_columns
        self._jobs_without_columns |= {owner.canonical for owner in owners if owner.kind == "job"}

    async def _list_lineage_columns(self, dataset: CanonicalNode) -> set[str]:
        """Return the dataset's columns that occur in column lineage of any time."""
        edge_sets = {*dataset.list_writers(), *dataset.list_readers()}
        await self._load_dependencies(edge_sets)
        return {
            name
            for edge_set in edge_sets
            for source, target, _ in self._dependencies.get(edge_set, ())
            for column_dataset, name in (source, target)
            if column_dataset is dataset
        }

    async def _load_dependencies(self, edge_sets: set[EdgeSet]) -> None:
        missing = [
            edge_set for edge_set in edge_sets if edge_set.has_columns and edge_set not in self._dependencies
        ]
        if not missing:
            return
        positions = {edge_set.position for edge_set in missing}
        stored_edges = await get_column_edges(self._clickhouse, self._topology.generation, positions)
        for edge_set in missing:
            self._dependencies[edge_set] = [
                (
                    self._resolve_column(source_id, source_name),
                    self._resolve_column(target_id, target_name),
                    is_indirect,
                )
                for source_id, source_name, target_id, target_name, is_indirect in stored_edges[edge_set.id]
            ]

    def _resolve_column(self, node_id: int, name: str) -> Column:
        node = self._topology.nodes[node_id]
        rules = self._topology.resolvers["dataset"].get_rules(node.connector)
        return node.canonical, name.lower() if rules.fold_case else name


def _match_columns(endpoint: Column, frontier: set[Column]) -> list[Column]:
    """Return the columns of `frontier` that match `endpoint`. ALL_COLUMNS on either side matches all."""
    dataset, name = endpoint
    if name == ALL_COLUMNS:
        return [column for column in frontier if column[0] is dataset]
    return [column for column in (endpoint, (dataset, ALL_COLUMNS)) if column in frontier]


def _get_sort_key(hop: _Hop) -> tuple[NodeKey, str, NodeKey, str, NodeKey]:
    """Sorting makes truncation independent of the order in which the events arrived."""
    (dataset, name), (neighbor_dataset, neighbor_name), owner = hop
    return dataset.key, name, neighbor_dataset.key, neighbor_name, owner.key


def _to_node(column: Column) -> Node:
    dataset, column_name = column
    namespace, name, connector = dataset.key
    node_id = f"column:{derive_uint64(*dataset.key, column_name):016x}"
    return Node(node_id, "column", namespace, name, connector or UNSET, column_name)
