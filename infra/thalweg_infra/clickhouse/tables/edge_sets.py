"""The table `shape_log`: each distinct set of inputs, outputs and column edges of a node."""

from collections.abc import AsyncIterator, Collection, Sequence
from typing import NamedTuple

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import links, nodes
from thalweg_infra.clickhouse.tables.conditions import IN_GENERATION
from thalweg_infra.clickhouse.tables.links import StoredLink
from thalweg_infra.clickhouse.tables.nodes import StoredNode
from thalweg_schemas.rows.graph import ColumnEdge, EdgeSetRow, Generation

TABLE = "shape_log"

_PAGE_ROW_COUNT = 10_000


class StoredEdgeSet(NamedTuple):
    position: int
    id: int
    owner: int
    inputs: list[int]
    outputs: list[int]
    has_columns: bool


_TABLES_BY_ROW_TYPE = {StoredNode: nodes.TABLE, StoredLink: links.TABLE, StoredEdgeSet: TABLE}


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[EdgeSetRow]) -> None:
    await clickhouse.insert(TABLE, rows)


async def iter_added_rows[Row: (StoredNode, StoredLink, StoredEdgeSet)](
    clickhouse: ClickHouse, row_type: type[Row], generation: Generation, after: int, until: int
) -> AsyncIterator[list[Row]]:
    """Yield, in pages, the rows of `row_type` that the events at positions `(after, until]` added.

    A row can occur more than once.
    """
    sql = f"""
        SELECT {", ".join(row_type._fields)} FROM {_TABLES_BY_ROW_TYPE[row_type]}
        WHERE {IN_GENERATION} AND position > {{after:UInt64}} AND position <= {{until:UInt64}}
        ORDER BY position LIMIT {_PAGE_ROW_COUNT} WITH TIES
    """
    while after < until:
        rows = await clickhouse.query_rows(row_type, sql, **generation._asdict(), after=after, until=until)
        yield rows
        after = rows[-1].position if len(rows) >= _PAGE_ROW_COUNT else until


async def get_column_edges(
    clickhouse: ClickHouse, generation: Generation, positions: Collection[int]
) -> dict[int, list[ColumnEdge]]:
    """Return the column edges by edge set id, for the edge sets that the events at `positions` added."""
    sql = f"""
        SELECT id, columns FROM shape_log
        PREWHERE {IN_GENERATION} AND position IN {{positions:Array(UInt64)}}
    """
    rows = await clickhouse.query_rows(
        tuple[int, list[ColumnEdge]], sql, **generation._asdict(), positions=list(positions)
    )
    return dict(rows)
