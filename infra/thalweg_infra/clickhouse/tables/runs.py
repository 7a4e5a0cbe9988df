"""The table `run_index`, and `run_changes`, through which it is written.

Each run is indexed by id, by time, by parent and by node. The column `listing` names the index, `key` is the
key in it, `age` is the negated start time, and `gone` marks a tombstone.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import msgspec

from thalweg_infra.clickhouse.client import ALL_CORES_CLAUSE, ClickHouse
from thalweg_infra.clickhouse.tables.conditions import IN_GENERATION
from thalweg_schemas.rows.graph import RUN_STATUSES, Generation, RunKind, RunRow, RunStatus, get_run_key
from thalweg_schemas.run_state import RunState
from thalweg_schemas.timestamps import get_current_time_ms

TABLE = "run_changes"  # a materialized view copies each row into the indexes
INDEX_TABLE = "run_index"

EARLIEST_US, LATEST_US = -(2**62), 2**62

_RECENT_WINDOW_US = 2 * 86_400 * 10**6
_decode_states = msgspec.json.Decoder(RunState).decode_lines
_FROM_LIVE_ROWS = f"FROM run_index FINAL WHERE {IN_GENERATION} AND NOT gone"
_FROM_NODE_INDEX = f"{_FROM_LIVE_ROWS} AND listing = 'owner' AND key IN {{node_ids:Array(UInt64)}}"
# Each node has a few rows in many parts, so splitting FINAL into ranges costs more than it saves.
_MANY_NODES_SETTINGS = (
    f"{ALL_CORES_CLAUSE}, split_parts_ranges_into_intersecting_and_non_intersecting_final = 0, "
    "split_intersecting_parts_ranges_into_layers_final = 0"
)
# A run that has not ended is still active.
_IS_ACTIVE = f"age >= -{{until:Int64}} AND ifNull(ended_us, {LATEST_US}) >= {{since:Int64}}"


class RunSummary(NamedTuple):
    age: int
    run_id: str
    kind: RunKind
    job: int
    status: RunStatus
    started_us: int | None
    ended_us: int | None
    last_us: int
    event_count: int
    parent: str
    error: str
    providers: list[str]

    @classmethod
    def from_state(cls, state: RunState) -> Self:
        """Return the summary that `list_runs` returns for the run whose stored state is `state`."""
        return cls(
            age=state.negated_start_us,
            run_id=state.id,
            kind=state.kind,
            job=state.job_id,
            status=state.status,
            started_us=state.started_us,
            ended_us=state.ended_us,
            last_us=state.last_us,
            event_count=state.event_count,
            parent=state.parent,
            error=state.error,
            providers=state.providers,
        )


class RunFilter(NamedTuple):
    workspace: str
    generation: int
    job: int | None = None
    parent: str | None = None
    status: RunStatus | None = None
    provider: str | None = None
    since: int = EARLIEST_US
    until: int = LATEST_US
    job_ids: tuple[int, ...] | None = None  # any of these jobs


class LastWrite(NamedTuple):
    time_us: int
    run_id: str
    job: int
    latest_start_us: int  # the latest start among all runs that wrote


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[RunRow]) -> None:
    await clickhouse.insert(TABLE, rows)


async def get_run_states(
    clickhouse: ClickHouse, generation: Generation, run_ids: list[str]
) -> dict[str, RunState]:
    """Return the latest state of each of `run_ids` that is stored."""
    sql = f"""
        SELECT state FROM run_index
        PREWHERE {IN_GENERATION} AND listing = 'id' AND key IN {{keys:Array(UInt64)}}
    """
    lines = await clickhouse.query_raw(
        sql, "TSVRaw", **generation._asdict(), keys=sorted({*map(get_run_key, run_ids)})
    )
    return _parse_latest_states(lines, run_ids)


async def get_run_state(
    clickhouse: ClickHouse, generation: Generation, run_id: str
) -> tuple[RunState | None, bool]:
    """Return `(state, may_have_children)` for `run_id`. `state` is None for an unknown run.

    Most runs have no children. If `may_have_children` is false, the caller can skip the costlier child query.
    """
    sql = f"""
        SELECT DISTINCT state FROM run_index
        PREWHERE {IN_GENERATION} AND listing IN ('id', 'parent') AND key = {{key:UInt64}}
    """
    lines = await clickhouse.query_raw(sql, "TSVRaw", **generation._asdict(), key=get_run_key(run_id))
    return _parse_latest_states(lines, [run_id]).get(run_id), b"" in lines.splitlines()


async def list_runs(
    clickhouse: ClickHouse, run_filter: RunFilter, after: tuple[int, str] | None, limit: int
) -> list[RunSummary]:
    """Return up to `limit` matching runs, newest first, after the run whose `(age, run_id)` is `after`."""
    cursor_condition = (
        "AND age >= {age:Int64} AND (age, run_id) > ({age:Int64}, {last_run_id:UUID})" if after else ""
    )
    # With the default `max_block_size`, each part would be read far past the end of the page.
    sql = f"""
        SELECT {", ".join(RunSummary._fields)} {_FROM_LIVE_ROWS}
            AND {_build_filter_condition(run_filter)} {cursor_condition}
        ORDER BY workspace, generation, listing, key, age, run_id LIMIT {{row_limit:UInt32}}
        SETTINGS max_block_size = 512, optimize_move_to_prewhere = 0
    """
    age, last_run_id = after or (None, None)
    return await clickhouse.query_rows(
        RunSummary,
        sql,
        **_build_filter_parameters(run_filter),
        age=age,
        last_run_id=last_run_id,
        row_limit=limit,
    )


async def count_runs(clickhouse: ClickHouse, run_filter: RunFilter) -> int:
    sql = f"SELECT count() {_FROM_LIVE_ROWS} AND {_build_filter_condition(run_filter)} {ALL_CORES_CLAUSE}"
    return await clickhouse.query_scalar(sql, **_build_filter_parameters(run_filter))


async def get_run_count_delta(
    clickhouse: ClickHouse, count_key: tuple[str, int, RunStatus | None], after: int, until: int
) -> int:
    """Return by how much the events at positions `(after, until]` changed the run count.

    `count_key` is `(workspace, generation, status)`. A `status` of None counts all runs.
    """
    workspace, generation, status = count_key
    # Each `move` is a result of `encode_status_transition`, where a previous status of 7 is a new run.
    count_expression = "countIf(intDiv(move, 8) % 8 = 7)"
    if status is not None:
        status_index = RUN_STATUSES.index(status)
        count_expression = (
            f"countIf(move % 8 = {status_index}) - countIf(intDiv(move, 8) % 8 = {status_index})"
        )
    sql = f"""
        SELECT {count_expression} FROM (
            SELECT DISTINCT move FROM run_index ARRAY JOIN moves AS move
            WHERE {IN_GENERATION} AND listing = 'time' AND version > 2 * {{after:UInt64}} + 1
                AND move >= 64 * ({{after:UInt64}} + 1) AND move < 64 * ({{until:UInt64}} + 1)
        )
    """
    return await clickhouse.query_scalar(
        sql, workspace=workspace, generation=generation, after=after, until=until
    )


async def list_edge_sets_in_window(
    clickhouse: ClickHouse, generation: Generation, node_ids: Collection[int], since_us: int, until_us: int
) -> list[tuple[int, list[int]]]:
    """Return the distinct `(node_id, edge_set_ids)` of the runs active from `since_us` to `until_us`."""
    sql = f"SELECT DISTINCT key, shapes {_FROM_NODE_INDEX} AND {_IS_ACTIVE} {_MANY_NODES_SETTINGS}"
    return await clickhouse.query_rows(
        tuple[int, list[int]],
        sql,
        **generation._asdict(),
        node_ids=list(node_ids),
        since=since_us,
        until=until_us,
    )


async def list_edge_sets_as_of(
    clickhouse: ClickHouse, generation: Generation, node_ids: Collection[int], as_of_us: int
) -> list[tuple[int, list[int]]]:
    """Return `(node_id, edge_set_ids)` for each node's latest run that started by `as_of_us`.

    Static lineage counts as a run. A run without edge sets does not count.
    """
    sql = f"""
        SELECT key, argMin(shapes, (age, run_id)) {_FROM_NODE_INDEX}
            AND age >= -{{as_of_us:Int64}} AND notEmpty(shapes)
        GROUP BY key {_MANY_NODES_SETTINGS}
    """
    return await clickhouse.query_rows(
        tuple[int, list[int]], sql, **generation._asdict(), node_ids=list(node_ids), as_of_us=as_of_us
    )


async def get_latest_runs(
    clickhouse: ClickHouse, generation: Generation, job_ids: Collection[int], as_of_us: int
) -> dict[int, tuple[str, RunStatus]]:
    """Return, by job id, the latest run that started by `as_of_us` and its status at that time."""
    sql = f"""
        WITH if(ended_us <= {{as_of_us:Int64}}, toString(status), 'RUNNING') AS status_then
        SELECT key, argMin((run_id, status_then), (age, run_id)) {_FROM_NODE_INDEX}
            AND job = key AND kind != 'declaration' AND age BETWEEN -{{as_of_us:Int64}} AND -{{since:Int64}}
        GROUP BY key {_MANY_NODES_SETTINGS}
    """
    latest_runs: dict[int, tuple[str, RunStatus]] = {}
    # Recent runs first: a frequent job has a recent run, and its whole history is slow to read.
    for since_us in (min(as_of_us, get_current_time_ms() * 1000) - _RECENT_WINDOW_US, EARLIEST_US):
        if missing_job_ids := [job_id for job_id in job_ids if job_id not in latest_runs]:
            latest_runs |= await clickhouse.query_rows(
                tuple[int, tuple[str, RunStatus]],
                sql,
                **generation._asdict(),
                node_ids=missing_job_ids,
                as_of_us=as_of_us,
                since=since_us,
            )
    return latest_runs


async def get_last_write(
    clickhouse: ClickHouse, generation: Generation, node_ids: Collection[int], edge_set_ids: Collection[int]
) -> LastWrite | None:
    """Return the latest write by a run of `node_ids` that has one of `edge_set_ids`, or None."""
    if not node_ids:
        return None
    sql = f"""
        SELECT wrote_us, run_id, key, -min(age) OVER () {_FROM_NODE_INDEX}
            AND kind != 'declaration' AND wrote_us IS NOT NULL
            AND arrayExists(edge_set_id -> edge_set_id IN {{edge_set_ids:Array(UInt64)}}, shapes)
        ORDER BY wrote_us DESC, run_id, key LIMIT 1 SETTINGS optimize_move_to_prewhere = 0
    """
    rows = await clickhouse.query_rows(
        LastWrite, sql, **generation._asdict(), node_ids=list(node_ids), edge_set_ids=list(edge_set_ids)
    )
    return rows[0] if rows else None


def _parse_latest_states(lines: bytes, run_ids: list[str]) -> dict[str, RunState]:
    states = {state.id: state for state in sorted(_decode_states(lines), key=lambda state: state.position)}
    return {run_id: states[run_id] for run_id in run_ids if run_id in states}


def _build_filter_condition(run_filter: RunFilter) -> str:
    if run_filter.parent is not None:
        conditions = ["listing = 'parent' AND key = {parent_key:UInt64} AND parent = {parent:String}"]
    elif run_filter.job is not None:
        conditions = ["listing = 'owner' AND key = {job:UInt64} AND kind != 'declaration'"]
    else:
        conditions = ["listing = 'time' AND key = 0"]
    if run_filter.job is not None:
        conditions.append("job = {job:UInt64}")
    if run_filter.job_ids is not None:
        conditions.append("job IN {job_ids:Array(UInt64)}")
    if run_filter.status is not None:
        conditions.append("status = {status:String}")
    if run_filter.provider is not None:
        conditions.append("has(providers, {provider:String})")
    if (run_filter.since, run_filter.until) != (EARLIEST_US, LATEST_US):
        conditions.append(_IS_ACTIVE)
    return " AND ".join(conditions)


def _build_filter_parameters(run_filter: RunFilter) -> dict[str, object]:
    parent_key = get_run_key(run_filter.parent or "")
    return run_filter._asdict() | {"parent_key": parent_key, "job_ids": list(run_filter.job_ids or ())}
