"""Deletion of the generations that a rebuild has replaced, from all derived tables."""

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import edge_sets, links, nodes, observations, quality_results, runs
from thalweg_schemas.rows.graph import Generation

_DERIVED_TABLES = (
    nodes.TABLE,
    links.TABLE,
    edge_sets.TABLE,
    observations.TABLE,
    quality_results.TABLE,
    runs.INDEX_TABLE,
)


async def delete_older_generations(clickhouse: ClickHouse, generation: Generation) -> None:
    """Start the deletion of the workspace's generations below `generation`, without waiting for it."""
    for table in _DERIVED_TABLES:
        sql = f"""
            ALTER TABLE {table} DELETE
            WHERE workspace = {{workspace:String}} AND generation < {{generation:UInt64}}
        """
        await clickhouse.mutate(sql, **generation._asdict())
