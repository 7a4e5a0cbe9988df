"""The per-process cache of topologies."""

import asyncio
import time
from collections import defaultdict

from thalweg_core.catalog.topology import Topology
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import edge_sets, watermarks
from thalweg_infra.clickhouse.tables.edge_sets import StoredEdgeSet
from thalweg_infra.clickhouse.tables.links import StoredLink
from thalweg_infra.clickhouse.tables.nodes import StoredNode
from thalweg_infra.control_plane.client import ControlPlane

_MAX_IDLE_SECONDS = 6 * 3_600


class TopologyCache:
    """One topology per workspace, updated incrementally.

    Idle topologies are evicted only when another is created. A TTL cache would also expire them while
    nothing needs the memory, and the first request after an idle night would reload the whole catalog.
    """

    def __init__(self, clickhouse: ClickHouse, control: ControlPlane) -> None:
        self._clickhouse = clickhouse
        self._control = control
        self._topologies: dict[str, Topology] = {}
        self._access_times: dict[str, float] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def get_topology(self, workspace: str) -> Topology:
        """Return a topology with every event that was projected before this call, loading what is missing."""
        watermark = await watermarks.get_watermark(self._clickhouse, workspace)
        async with self._locks[workspace]:
            topology = self._topologies.get(workspace)
            if topology is not None and not topology.can_advance_to(watermark):
                # A concurrent request may have advanced the topology since `watermark` was read.
                watermark = await watermarks.get_watermark(self._clickhouse, workspace)
            if topology is None or not topology.can_advance_to(watermark):
                self._evict_idle_topologies()
                topology = self._topologies[workspace] = Topology(watermark)
            self._access_times[workspace] = time.monotonic()
            topology.apply_rules(self._control.state.connectors.get(workspace, {}))
            if watermark.log_offset > topology.watermark.log_offset:
                if watermark.structure_until > topology.watermark.event_count:
                    await self._load_additions(topology, watermark.event_count)
                topology.watermark = watermark
        return topology

    async def _load_additions(self, topology: Topology, end_position: int) -> None:
        # The order matters: edge sets refer to nodes, and links refer to both.
        row_range = topology.generation, topology.watermark.event_count, end_position
        async for nodes in edge_sets.iter_added_rows(self._clickhouse, StoredNode, *row_range):
            for node in nodes:
                topology.add_node(node)
        async for added_edge_sets in edge_sets.iter_added_rows(self._clickhouse, StoredEdgeSet, *row_range):
            for edge_set in added_edge_sets:
                topology.add_edge_set(edge_set)
        async for links in edge_sets.iter_added_rows(self._clickhouse, StoredLink, *row_range):
            for link in links:
                topology.add_link(link)

    def _evict_idle_topologies(self) -> None:
        cutoff = time.monotonic() - _MAX_IDLE_SECONDS
        for workspace, access_time in list(self._access_times.items()):
            if access_time < cutoff:
                del self._topologies[workspace], self._access_times[workspace]
