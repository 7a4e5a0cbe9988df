"""Aggregates the events of each run into its RunState."""

import bisect
from collections import OrderedDict
from typing import Any

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import runs
from thalweg_infra.retry import retry_until_available
from thalweg_schemas.rows.graph import RUN_STATUSES, Generation, RunRow, encode_status_transition
from thalweg_schemas.run_state import RunState
from thalweg_streams.graph.lineage_recorder import LineageRecorder
from thalweg_streams.graph.rows import GraphRows, RunEvent
from thalweg_streams.graph.run_rows import RunIndexKey, build_run_rows
from thalweg_streams.transform.lineage_extractor import compute_facet_digest, get_facet

_TERMINAL_STATUS_INDEXES: dict[str, int] = {
    status: index for index, status in enumerate(RUN_STATUSES) if index
}
_MAX_ERROR_CHARACTERS = 1_000
_MAX_CACHED_RUNS = 20_000


class RunAggregator:
    """Caches the states of the runs that have not ended, and reads the others from ClickHouse."""

    def __init__(self, clickhouse: ClickHouse, lineage_recorder: LineageRecorder) -> None:
        self._clickhouse = clickhouse
        self._lineage_recorder = lineage_recorder
        # Every run is removed and added once a batch, which takes about five times as long in `cachetools`.
        self._cached_states: OrderedDict[tuple[Generation, str], RunState] = OrderedDict()

    async def aggregate_runs(self, rows: GraphRows) -> list[RunRow]:
        """Apply `rows.run_events`, and return the rows of the changed runs.

        Adds to `rows.links` the edge sets that occur together in a run, and can set `rows.is_replay`.
        """
        run_ids = {event.run_id for event in rows.run_events if event.kind != "declaration"}
        states = await self._load_states(rows.generation, run_ids)
        stored_edge_set_counts = {run_id: len(state.edge_sets) for run_id, state in states.items()}

        # The values are ordered sets, so that the key of the stored row comes first.
        previous_keys_by_run: dict[str, dict[RunIndexKey, None]] = {}
        for event in rows.run_events:
            if (state := states.get(event.run_id)) is None:
                state = states[event.run_id] = RunState(
                    event.run_id, event.kind, event.time_ns, event.time_ns
                )
            elif event.position <= state.position:
                rows.is_replay = True  # The process crashed after this run's row and before the watermark.
                continue
            previous_keys = previous_keys_by_run.setdefault(event.run_id, {})
            if state.event_count:
                previous_keys[state.negated_start_us, state.parent] = None
            apply_event(state, event)

        run_rows = []
        for run_id, previous_keys in previous_keys_by_run.items():
            state = states[run_id]
            run_rows += build_run_rows(rows.generation, state, list(previous_keys))
            if len(state.edge_sets) > max(stored_edge_set_counts.get(run_id, 0), 1):
                edge_set_ids = [edge_set_id for _, edge_set_id in state.edge_sets]
                self._lineage_recorder.add_link(rows, state.position, "together", edge_set_ids)
        self._cache_states(rows.generation, states)
        return run_rows

    async def _load_states(self, generation: Generation, run_ids: set[str]) -> dict[str, RunState]:
        """Return the existing states of `run_ids`, and remove them from the cache."""
        cache = self._cached_states
        states = {run_id: state for run_id in run_ids if (state := cache.pop((generation, run_id), None))}
        if uncached_run_ids := list(run_ids - states.keys()):
            states |= await retry_until_available(
                "read runs", lambda: runs.get_run_states(self._clickhouse, generation, uncached_run_ids)
            )
        return states

    def _cache_states(self, generation: Generation, states: dict[str, RunState]) -> None:
        cache = self._cached_states
        cache.update(
            {(generation, run_id): state for run_id, state in states.items() if state.terminal_event is None}
        )
        while len(cache) > _MAX_CACHED_RUNS:
            cache.popitem(last=False)


def apply_event(state: RunState, event: RunEvent) -> None:
    """Update `state`. Only the positions and `status_transitions` depend on event order.

    Every other field is a minimum, a maximum or a union.
    """
    _, _, state.position, time_ns, event_type, provider, (job_id, edge_sets, is_streaming), facets = event
    old_status = state.terminal_event[1] if state.terminal_event else 0 if state.event_count else None
    state.event_count += 1
    if time_ns < state.first_ns:
        state.first_ns = time_ns
    elif time_ns > state.last_ns:
        state.last_ns = time_ns
    if event_type == "START":
        if state.started_ns is None or time_ns < state.started_ns:
            state.started_ns = time_ns
    elif event_type in _TERMINAL_STATUS_INDEXES:
        terminal_event = time_ns, _TERMINAL_STATUS_INDEXES[event_type]
        state.terminal_event = max(terminal_event, state.terminal_event or terminal_event)
    if (new_status := state.terminal_event[1] if state.terminal_event else 0) != old_status:
        state.status_transitions.append(encode_status_transition(state.position, old_status, new_status))
    if job_id is not None:
        if state.kind == "lab":
            state.kind = "openlineage"
        state.job = max((time_ns, job_id), state.job or (time_ns, job_id))
        _insert_unique(state.node_ids, job_id)
    for edge_set in edge_sets:
        _insert_unique(state.edge_sets, edge_set)
        _insert_unique(state.node_ids, edge_set[0])
    if provider:
        _insert_unique(state.providers, provider)
    if is_streaming:
        state.is_streaming = True
    if facets:
        _apply_facets(state, time_ns, facets)


def _insert_unique(sorted_items: list[Any], item: Any) -> None:
    index = bisect.bisect_left(sorted_items, item)
    if index == len(sorted_items) or sorted_items[index] != item:
        sorted_items.insert(index, item)


def _apply_facets(state: RunState, time_ns: int, facets: dict[str, Any]) -> None:
    """Keep the latest version of each facet. At equal times, the higher digest wins."""
    for name, facet in facets.items():
        current_version = state.facets.get(name)
        if current_version is not None and time_ns < current_version[0]:
            continue
        digest = compute_facet_digest(name, facet)
        if current_version is not None and (time_ns, digest) <= current_version[:2]:
            continue
        state.facets[name] = time_ns, digest, state.position
        if name == "parent":
            parent_run_id = get_facet(facets, name).get("run", {}).get("runId", "").lower()
            state.parent = "" if parent_run_id == state.id else parent_run_id
        elif name == "errorMessage":
            state.error = get_facet(facets, name).get("message", "")[:_MAX_ERROR_CHARACTERS]
