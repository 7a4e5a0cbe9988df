"""The table `watermarks`: how far each workspace is projected.

A workspace has several rows until ClickHouse merges them. The highest is current, and selecting it in Python
costs less than FINAL.
"""

from collections.abc import Sequence

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_schemas.rows.events import Watermark

TABLE = "watermarks"


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[Watermark]) -> None:
    await clickhouse.insert(TABLE, rows)


async def get_watermark(clickhouse: ClickHouse, workspace: str) -> Watermark:
    """Return the watermark of `workspace`. If nothing is projected yet, `log_partition` is meaningless."""
    sql = "SELECT * FROM watermarks PREWHERE workspace = {workspace:String}"
    rows = await clickhouse.query_rows(Watermark, sql, cached_table=TABLE, workspace=workspace)
    return max(rows, default=Watermark(workspace, 0))


async def list_watermarks_by_partition(clickhouse: ClickHouse) -> dict[int, list[Watermark]]:
    """Return the current watermark of every workspace, grouped by log partition."""
    rows = await clickhouse.query_rows(Watermark, "SELECT * FROM watermarks", cached_table=TABLE)
    watermarks_by_partition: dict[int, list[Watermark]] = {}
    for watermark in {row.workspace: row for row in sorted(rows)}.values():
        watermarks_by_partition.setdefault(watermark.log_partition, []).append(watermark)
    return watermarks_by_partition


def get_last_projected_offset(partition_watermarks: list[Watermark]) -> int:
    """Return the last projected offset of the partition that has `partition_watermarks`, or -1."""
    return max((watermark.log_offset for watermark in partition_watermarks), default=-1)
