"""Deletion of the rows that a failed commit left past a workspace's watermark."""

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import deliveries, events, snapshots
from thalweg_schemas.ids import get_last_log_position
from thalweg_schemas.rows.events import Watermark


async def delete_uncommitted_rows(clickhouse: ClickHouse, watermark: Watermark) -> None:
    """Return once no replica has a row past `watermark`, except in derived tables, which need a rebuild."""
    for table, column, last_committed in (
        (events.TABLE, "position", watermark.event_count),
        (events.FILTER_TABLE, "position", watermark.event_count),
        (snapshots.TABLE, "sequence", get_last_log_position(watermark.log_offset)),
        (deliveries.TABLE, "log_offset", watermark.log_offset),
    ):
        sql = f"""
            ALTER TABLE {table} DELETE WHERE workspace = {{workspace:String}} AND {column} > {{last:Int64}}
            SETTINGS mutations_sync = 2
        """
        await clickhouse.mutate(sql, workspace=watermark.workspace, last=last_committed)
