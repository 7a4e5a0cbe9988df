"""Lineage queries by workspace name."""

from typing import NamedTuple

from thalweg_core.catalog.nodes import CanonicalNode, NodeKind
from thalweg_core.catalog.runs import load_run_state
from thalweg_core.catalog.topology import Topology
from thalweg_core.catalog.topology_cache import TopologyCache
from thalweg_core.errors import InvalidArgumentError, NodeNotFoundError
from thalweg_core.lineage.column_traversal import ColumnTraversal
from thalweg_core.lineage.dataset_traversal import DatasetTraversal
from thalweg_core.lineage.entity_traversal import EntityTraversal
from thalweg_core.lineage.graph_builder import Direction
from thalweg_core.lineage.results import Graph
from thalweg_core.lineage.time_filter import ALL_TIME, TimeRange
from thalweg_infra.clickhouse.client import ClickHouse


class GraphQuery(NamedTuple):
    """The start node and the bounds of a traversal."""

    namespace: str
    name: str
    connector_id: str | None  # selects among private namespaces
    directions: tuple[Direction, ...]
    depth: int
    time_range: TimeRange
    max_nodes: int


class LineageQueryService:
    """Builds lineage graphs.

    The `trace_*` methods raise NodeNotFoundError if the start node does not exist, and InvalidArgumentError
    if its name is ambiguous without `connector_id`.
    """

    def __init__(self, clickhouse: ClickHouse, topology_cache: TopologyCache) -> None:
        self._clickhouse = clickhouse
        self._topology_cache = topology_cache

    async def trace_node(
        self, workspace: str, kind: NodeKind, query: GraphQuery, *, include_runs: bool
    ) -> Graph:
        """Return the datasets and jobs around a dataset or a job."""
        topology = await self._topology_cache.get_topology(workspace)
        traversal = DatasetTraversal(self._clickhouse, topology, query.time_range, query.max_nodes)
        await traversal.traverse(_find_start_node(topology, kind, query), query.directions, query.depth)
        return await traversal.build_graph(include_runs=include_runs)

    async def trace_column(self, workspace: str, column_name: str, query: GraphQuery) -> Graph:
        """Return the columns around a column of the dataset that `query` names."""
        topology = await self._topology_cache.get_topology(workspace)
        traversal = ColumnTraversal(self._clickhouse, topology, query.time_range, query.max_nodes)
        start = await traversal.find_column(_find_start_node(topology, "dataset", query), column_name)
        if start is None:
            raise NodeNotFoundError("The dataset has no such `column` in its schemas or column lineage.")
        await traversal.traverse(start, query.directions, query.depth)
        return await traversal.build_graph()

    async def trace_entity(self, workspace: str, query: GraphQuery) -> Graph:
        """Return the transfers to and from a lab entity."""
        topology = await self._topology_cache.get_topology(workspace)
        traversal = EntityTraversal(self._clickhouse, topology.watermark, query.time_range, query.max_nodes)
        start = await traversal.find_entity(query.namespace, query.name)
        if start is None:
            raise NodeNotFoundError("This workspace has no such entity. Check `namespace` and `name`.")
        await traversal.traverse(start, query.directions, query.depth)
        return traversal.build_graph()

    async def get_run_graph(self, workspace: str, run_id: str, max_nodes: int) -> Graph:
        """Return the run's job and datasets, or its transfers if it has no job. Raises RunNotFoundError."""
        topology = await self._topology_cache.get_topology(workspace)
        state, _ = await load_run_state(self._clickhouse, topology, run_id)
        if state.job is None:
            entity_traversal = EntityTraversal(self._clickhouse, topology.watermark, ALL_TIME, max_nodes)
            await entity_traversal.add_run(run_id)
            return entity_traversal.build_graph()
        dataset_traversal = DatasetTraversal(self._clickhouse, topology, ALL_TIME, max_nodes)
        dataset_traversal.add_run(state)
        return await dataset_traversal.build_graph()


def _find_start_node(topology: Topology, kind: NodeKind, query: GraphQuery) -> CanonicalNode:
    nodes = topology.resolvers[kind].find_nodes(query.namespace, query.name, query.connector_id)
    if not nodes:
        raise NodeNotFoundError(f"This workspace has no such {kind}. Check `namespace` and `name`.")
    if len(nodes) > 1:
        raise InvalidArgumentError(
            f"`connector_id` is required: this name matches {len(nodes)} datasets of different connectors."
        )
    return nodes[0]
