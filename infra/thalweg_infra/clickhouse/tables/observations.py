"""The table `sightings`: the first and last time of each edge set and of each version of a facet."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from thalweg_infra.clickhouse.client import ALL_CORES_CLAUSE, ClickHouse
from thalweg_infra.clickhouse.tables.conditions import IN_GENERATION
from thalweg_schemas.rows.graph import Generation, ObservationRow

TABLE = "sightings"

# The column `owner` holds a node id for a facet, and otherwise an edge set id.
_MATCHES_IDS = f"{IN_GENERATION} AND owner IN {{ids:Array(UInt64)}}"
_MAX_SCHEMA_VERSIONS = 100


class FacetVersion(NamedTuple):
    name: str
    body: str  # `null` for a facet that was deleted
    first_ns: int
    last_ns: int


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[ObservationRow]) -> None:
    await clickhouse.insert(TABLE, rows)


async def get_edge_set_time_ranges(
    clickhouse: ClickHouse, generation: Generation, edge_set_ids: Collection[int]
) -> dict[int, tuple[int, int]]:
    """Return `(first_ns, last_ns)` for each of `edge_set_ids` that was observed."""
    if not edge_set_ids:
        return {}
    # No PREWHERE: nearly every granule that is read has a match, so a filtering pass only adds work.
    sql = f"""
        SELECT owner, (min(first_ns), max(last_ns)) FROM sightings
        WHERE {_MATCHES_IDS} AND is_facet = 0 GROUP BY owner {ALL_CORES_CLAUSE}, optimize_move_to_prewhere = 0
    """
    rows = await clickhouse.query_rows(
        tuple[int, tuple[int, int]], sql, **generation._asdict(), ids=list(edge_set_ids)
    )
    return dict(rows)


async def list_facet_versions(
    clickhouse: ClickHouse, generation: Generation, node_ids: Collection[int]
) -> list[FacetVersion]:
    """Return the latest version of each facet of `node_ids`, and earlier ones of `schema`, newest first."""
    sql = f"""
        SELECT facet, value, first, last FROM (
            SELECT max(name) AS facet, max(body) AS value, min(first_ns) AS first, max(last_ns) AS last,
                digest
            FROM sightings PREWHERE {_MATCHES_IDS} AND is_facet = 1 GROUP BY digest HAVING value != ''
        )
        QUALIFY row_number() OVER (PARTITION BY facet ORDER BY last DESC, digest DESC)
            <= if(facet = 'schema', {_MAX_SCHEMA_VERSIONS}, 1)
        ORDER BY last DESC, digest DESC
    """
    return await clickhouse.query_rows(FacetVersion, sql, **generation._asdict(), ids=list(node_ids))
