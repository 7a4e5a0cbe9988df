"""The table `rebuilds`: new generations that wait for the projector to switch to them."""

from collections.abc import Sequence

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_schemas.rows.graph import RebuildRow

TABLE = "rebuilds"


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[RebuildRow]) -> None:
    await clickhouse.insert(TABLE, rows)


async def list_completed_rebuilds(clickhouse: ClickHouse) -> list[RebuildRow]:
    """Return the latest rebuild of each workspace, whether or not its generation is in use yet."""
    return await clickhouse.query_rows(RebuildRow, "SELECT * FROM rebuilds FINAL", cached_table=TABLE)
