"""Time-ordered traversal of lab transfers. Barcodes connect the transfers of different runs."""

import math
from collections.abc import Sequence

from thalweg_core.catalog.results import Named, Node
from thalweg_core.lineage.graph_builder import Direction, GraphBuilder, orient_edge
from thalweg_core.lineage.lab_transfers import (
    BARCODE_NAMESPACE,
    Entity,
    EntityVersion,
    LabRun,
    Transfer,
    load_lab_run,
)
from thalweg_core.lineage.results import Edge, Graph
from thalweg_core.lineage.time_filter import TimeRange
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import snapshots
from thalweg_schemas.ids import derive_uint64, is_uuid
from thalweg_schemas.rows.events import Watermark
from thalweg_schemas.timestamps import format_ns

_Arrival = tuple[float, int]  # a `Transfer.order`, negated in an upstream traversal


class EntityTraversal:
    """The state of one query. Call `find_entity` and `traverse`, or `add_run`, then `build_graph`."""

    def __init__(
        self, clickhouse: ClickHouse, watermark: Watermark, time_range: TimeRange, max_nodes: int
    ) -> None:
        self._clickhouse = clickhouse
        self._watermark = watermark
        self._time_range = time_range
        self._builder: GraphBuilder[Entity, str, Transfer] = GraphBuilder(max_nodes)  # labelled by event id
        self._runs: dict[str, LabRun] = {}
        self._loaded_barcodes: set[str] = set()
        self._transfers: dict[Direction, dict[Entity, list[Transfer]]] = {"downstream": {}, "upstream": {}}

    async def find_entity(self, namespace: str, name: str) -> Entity | None:
        """Return the entity, or None if no event has it. `namespace` is a run id or BARCODE_NAMESPACE."""
        if namespace == BARCODE_NAMESPACE:
            entity = namespace, name
        elif is_uuid(namespace):
            entity = (await self._load_run(namespace.lower())).resolve_entity(name)
        else:
            return None
        await self._load_barcode_runs(entity)
        return entity if any(entity in run.local_names for run in self._runs.values()) else None

    async def traverse(self, start: Entity, directions: Sequence[Direction], depth: int) -> None:
        """Add the chronological chains of up to `depth` transfers that start or end at `start`."""
        self._builder.add_start_node(start)
        for direction in directions:
            await self._traverse_direction(start, direction, depth)

    async def add_run(self, run_id: str) -> None:
        for transfer in (await self._load_run(run_id)).transfers:
            self._add_transfer(transfer)

    def build_graph(self) -> Graph:
        """Return the graph with its edges in time order."""
        nodes = self._builder.convert_nodes(self._to_node)
        edges = [
            Edge(
                nodes[transfer.source[0]].id,
                nodes[transfer.target[0]].id,
                event_id=transfer.event_id,
                sequence=str(transfer.order[1]),
                run_id=transfer.run_id,
                operation=transfer.operation,
                timestamp=format_ns(transfer.order[0]),
            )
            for transfer in sorted(self._builder.edges.values(), key=lambda transfer: transfer.order)
        ]
        return Graph(list(nodes.values()), edges, self._builder.is_truncated)

    async def _traverse_direction(self, start: Entity, direction: Direction, depth: int) -> None:
        sign = 1 if direction == "downstream" else -1  # upstream is downstream with time reversed
        transfers = self._transfers[direction]
        # A version is expanded again if a path with more hops reaches it earlier.
        earliest_arrivals: dict[EntityVersion, _Arrival] = {
            orient_edge(direction, transfer.source, transfer.target)[0]: (-math.inf, 0)
            for transfer in transfers.get(start, ())
        }
        frontier = dict(earliest_arrivals)
        for _ in range(depth):
            hops = []
            for version, arrival in frontier.items():
                await self._load_barcode_runs(version[0])
                for transfer in transfers.get(version[0], ()):
                    endpoint, neighbor = orient_edge(direction, transfer.source, transfer.target)
                    order = sign * transfer.order[0], sign * transfer.order[1]
                    if endpoint == version and order > arrival:
                        hops.append((order, neighbor, transfer))
            frontier = {}
            for order, neighbor, transfer in sorted(hops):
                if not self._add_transfer(transfer):
                    return
                if neighbor not in earliest_arrivals or order < earliest_arrivals[neighbor]:
                    earliest_arrivals[neighbor] = frontier[neighbor] = order
            if not frontier:
                return

    def _add_transfer(self, transfer: Transfer) -> bool:
        return self._builder.add_edge(transfer.source[0], transfer.target[0], transfer.event_id, transfer)

    async def _load_barcode_runs(self, entity: Entity) -> None:
        """Load every run that has the entity's barcode, which is its name with or without a position."""
        namespace, name = entity
        if namespace != BARCODE_NAMESPACE:
            return
        for barcode in {name, name.rpartition(":")[0]} - self._loaded_barcodes - {""}:
            self._loaded_barcodes.add(barcode)
            for run_id in await snapshots.list_runs_with_barcode(self._clickhouse, self._watermark, barcode):
                await self._load_run(run_id)

    async def _load_run(self, run_id: str) -> LabRun:
        if run_id not in self._runs:
            run = self._runs[run_id] = await load_lab_run(self._clickhouse, self._watermark, run_id)
            for transfer in run.transfers:
                if self._time_range.includes_time(transfer.order[0] // 1000):
                    self._transfers["downstream"].setdefault(transfer.source[0], []).append(transfer)
                    self._transfers["upstream"].setdefault(transfer.target[0], []).append(transfer)
        return self._runs[run_id]

    def _to_node(self, entity: Entity) -> Node:
        namespace, name = entity
        node = Node(f"entity:{derive_uint64(*entity):016x}", "entity", namespace, name)
        if namespace == BARCODE_NAMESPACE:
            aliases = (
                (run.id, alias) for run in self._runs.values() for alias in run.local_names.get(entity, ())
            )
            node.aliases = [Named(*alias) for alias in sorted(aliases)]
        return node
