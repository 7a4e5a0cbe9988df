"""Converts a RunState to rows of the table `run_changes`."""

import msgspec

from thalweg_schemas.rows.graph import Generation, RunRow, get_run_key
from thalweg_schemas.run_state import RunState

_MAX_TOMBSTONES_PER_RUN = 10_000
_encode_state = msgspec.json.Encoder().encode

type RunIndexKey = tuple[int, str]  # (negated_start_us, parent), under which a run is indexed


def build_run_rows(generation: Generation, state: RunState, previous_keys: list[RunIndexKey]) -> list[RunRow]:
    """Return the rows of `state`, and a tombstone for each of `previous_keys` that is no longer its key.

    A replay with other batch boundaries, or the partition's previous owner, may have written a row under any
    of those keys. If the run is already stored, the key of the stored row must come first.
    """
    negated_start_us, parent = current_key = state.negated_start_us, state.parent
    status, ended_us, last_us = state.status, state.ended_us, state.last_us
    last_write_us = ended_us if status == "COMPLETE" else None
    if state.is_streaming and state.kind != "declaration":
        last_write_us = last_us
    row = RunRow(
        *generation,
        state.id,
        get_run_key(state.id),
        negated_start_us,
        2 * state.position + 1,
        False,
        state.node_ids,
        get_run_key(parent),
        state.kind,
        state.job_id,
        status,
        state.started_us,
        ended_us,
        last_us,
        last_write_us,
        state.event_count,
        parent,
        state.error,
        state.providers,
        [edge_set_id for _, edge_set_id in state.edge_sets],
        state.status_transitions,
        _encode_state(state),
    )
    rows = [row] if len(state.node_ids) <= 1 else _split_by_node(row, state)
    stale_keys = [key for key in previous_keys if key != current_key]
    if not stale_keys:
        return rows
    # ClickHouse stores a tombstone for each key and node, so their product is limited. The keys after the
    # first matter only if an insert by the partition's previous owner arrives late.
    max_key_count = max(_MAX_TOMBSTONES_PER_RUN // len(rows), 1)
    return rows + [_build_tombstone(row, key) for key in stale_keys[:max_key_count]]


def _build_tombstone(row: RunRow, key: RunIndexKey) -> RunRow:
    negated_start_us, parent = key
    return row._replace(
        age=negated_start_us,
        parent=parent,
        parent_key=get_run_key(parent),
        version=row.version - 1,
        gone=True,
        error="",
        providers=[],
        shapes=[],
        moves=[],
        state=b"",
    )


def _split_by_node(row: RunRow, state: RunState) -> list[RunRow]:
    """Return `row` without nodes, and a row for each node with only that node's edge sets.

    ClickHouse would otherwise copy the state and all edge sets of the run for each node.
    """
    edge_set_ids_by_node: dict[int, list[int]] = {node_id: [] for node_id in state.node_ids}
    for node_id, edge_set_id in state.edge_sets:
        edge_set_ids_by_node[node_id].append(edge_set_id)
    job_row = row._replace(moves=[], state=b"", is_owner_only=True)
    other_row = job_row._replace(error="", providers=[])  # Only the job's rows are served as runs.
    return [row._replace(owners=[])] + [
        (job_row if node_id == row.job else other_row)._replace(owners=[node_id], shapes=edge_set_ids)
        for node_id, edge_set_ids in edge_set_ids_by_node.items()
    ]
