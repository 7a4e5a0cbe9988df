"""Run listings and run details."""

import asyncio
import functools
from typing import Annotated, NamedTuple
from uuid import UUID

import msgspec
from cachetools import LRUCache

from thalweg_core.catalog.results import JsonObject, Named, Parent, Run, RunDetail, RunPage, to_dataset_nodes
from thalweg_core.catalog.topology import Topology
from thalweg_core.catalog.topology_cache import TopologyCache
from thalweg_core.errors import InvalidArgumentError, RunNotFoundError
from thalweg_core.events.count_cache import IncrementalCountCache
from thalweg_core.pagination import Pagination, decode_cursor
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import events, runs, snapshots
from thalweg_infra.clickhouse.tables.runs import EARLIEST_US, LATEST_US, RunFilter, RunSummary
from thalweg_schemas import lossless_json
from thalweg_schemas.ids import derive_job_id
from thalweg_schemas.rows.graph import RunStatus
from thalweg_schemas.run_state import RunState

_MAX_CHILDREN = 100
_MAX_CACHED_COUNTS = 1_000


class RunQuery(NamedTuple):
    """The conditions of a run listing. Each default matches every run."""

    job_namespace: str | None = None
    job_name: str | None = None  # requires `job_namespace`
    parent_run_id: str | None = None
    status: RunStatus | None = None
    provider_key: str | None = None
    since_us: int = EARLIEST_US
    until_us: int = LATEST_US


class _RunCursor(msgspec.Struct):
    """The sort key of the last run on the previous page."""

    negated_start_us: Annotated[int, msgspec.Meta(ge=EARLIEST_US, le=LATEST_US)] = msgspec.field(name="age")
    run_id: UUID = msgspec.field(name="run")


class RunQueryService:
    def __init__(self, clickhouse: ClickHouse, topology_cache: TopologyCache) -> None:
        self._clickhouse = clickhouse
        self._topology_cache = topology_cache
        self._status_counts = IncrementalCountCache(
            functools.partial(runs.get_run_count_delta, clickhouse), origin=0
        )
        # The key includes the watermark's event count, so an entry is never stale.
        self._filtered_counts: LRUCache[tuple[RunFilter, int, int], int] = LRUCache(_MAX_CACHED_COUNTS)

    async def list_runs(self, workspace: str, query: RunQuery, cursor: str | None, take: int) -> RunPage:
        """Return a page of runs, the latest start first. Raises InvalidArgumentError."""
        if query.job_name is not None and query.job_namespace is None:
            raise InvalidArgumentError("`namespace` is required with `name`.")
        after = None if cursor is None else decode_cursor(cursor, _RunCursor)
        topology = await self._topology_cache.get_topology(workspace)
        run_filter = RunFilter(
            *topology.generation,
            parent=query.parent_run_id,
            status=query.status,
            provider=query.provider_key,
            since=query.since_us,
            until=query.until_us,
        )
        if query.job_namespace is not None and query.job_name is not None:
            run_filter = run_filter._replace(job=derive_job_id(query.job_namespace, query.job_name))
        elif query.job_namespace is not None:
            run_filter = run_filter._replace(job_ids=topology.list_job_ids(query.job_namespace))
        return await self._read_page(topology, run_filter, after, take)

    async def get_run_detail(self, workspace: str, run_id: str) -> RunDetail:
        """Return the run with its first `_MAX_CHILDREN` children. Raises RunNotFoundError."""
        topology = await self._topology_cache.get_topology(workspace)
        state, may_have_children = await load_run_state(self._clickhouse, topology, run_id)

        async def read_children() -> tuple[list[Run], int]:
            if not may_have_children:
                return [], 0
            run_filter = RunFilter(*topology.generation, parent=run_id)
            page = await self._read_page(topology, run_filter, None, _MAX_CHILDREN)
            return page.data, page.pagination.total_count

        facets, (children, child_count) = await asyncio.gather(
            self._read_facets(workspace, state), read_children()
        )
        edge_sets = [
            edge_set for edge_set in topology.get_run_edge_sets(state) if edge_set.owner.kind == "job"
        ]
        return RunDetail(
            **msgspec.structs.asdict(Run.from_summary(RunSummary.from_state(state), topology)),
            parent=Parent(state.parent, _extract_parent_job(facets)) if state.parent else None,
            children=children,
            child_count=child_count,
            inputs=to_dataset_nodes(node for edge_set in edge_sets for node in edge_set.inputs),
            outputs=to_dataset_nodes(node for edge_set in edge_sets for node in edge_set.outputs),
            error=_extract_error(facets) if state.error else None,
            facets=facets,
        )

    async def _read_page(
        self, topology: Topology, run_filter: RunFilter, after: _RunCursor | None, take: int
    ) -> RunPage:
        after_key = (after.negated_start_us, str(after.run_id)) if after else None
        summaries = await runs.list_runs(self._clickhouse, run_filter, after_key, take + 1)
        has_more, summaries = len(summaries) > take, summaries[:take]
        total_count = await self._count_runs(topology, run_filter) if after or has_more else len(summaries)
        next_cursor = _RunCursor(summaries[-1].age, UUID(summaries[-1].run_id)) if has_more else None
        return RunPage(
            [Run.from_summary(summary, topology) for summary in summaries],
            Pagination.from_cursor(next_cursor, total_count),
        )

    async def _count_runs(self, topology: Topology, run_filter: RunFilter) -> int:
        event_count = topology.watermark.event_count
        if run_filter == RunFilter(*topology.generation, status=run_filter.status):
            return await self._status_counts.get_count((*topology.generation, run_filter.status), event_count)
        # A hash replaces the job ids, which could take megabytes in each entry.
        key = run_filter._replace(job_ids=None), hash(run_filter.job_ids), event_count
        if (count := self._filtered_counts.get(key)) is None:
            count = self._filtered_counts[key] = await runs.count_runs(self._clickhouse, run_filter)
        return count

    async def _read_facets(self, workspace: str, state: RunState) -> JsonObject:
        """Return each run facet that is not deleted, from the event whose position `state` records for it."""
        positions = {name: position for name, (_, _, position) in sorted(state.facets.items())}
        stored_events = await events.read_events(self._clickhouse, workspace, sorted(set(positions.values())))
        facets_by_position = {
            event.position: lossless_json.decode(event.body)["extras"]["run"]["facets"]
            for event in stored_events
        }
        facets = {
            name: facets_by_position[position][name]
            for name, position in positions.items()
            if position in facets_by_position
        }
        return {name: facet for name, facet in facets.items() if facet.get("_deleted") is not True}


async def load_run_state(clickhouse: ClickHouse, topology: Topology, run_id: str) -> tuple[RunState, bool]:
    """Return `(state, may_have_children)`. Raises RunNotFoundError if it has no event or snapshot."""
    state, may_have_children = await runs.get_run_state(clickhouse, topology.generation, run_id)
    if state is None and not await snapshots.get_latest_snapshot(clickhouse, topology.watermark, run_id):
        raise RunNotFoundError.from_run_id(run_id)
    return state or RunState(run_id, "lab", 0, 0), may_have_children


def _extract_parent_job(facets: JsonObject) -> Named | None:
    job = facets.get("parent", {}).get("job")
    return Named(job["namespace"], job["name"]) if job else None


def _extract_error(facets: JsonObject) -> JsonObject:
    """Return the `errorMessage` facet without its metadata fields, such as `_producer`."""
    return {name: value for name, value in facets.get("errorMessage", {}).items() if not name.startswith("_")}
