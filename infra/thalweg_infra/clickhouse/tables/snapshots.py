"""The table `snapshot_log`: snapshots of lab runs."""

from collections.abc import Sequence

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_schemas.ids import get_last_log_position
from thalweg_schemas.rows.events import SnapshotRow, Watermark

TABLE = "snapshot_log"


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[SnapshotRow]) -> None:
    await clickhouse.insert(TABLE, rows)


async def get_latest_snapshot(
    clickhouse: ClickHouse, watermark: Watermark, run_id: str
) -> tuple[bytes, bytes] | None:
    """Return the JSON of the latest snapshot of `run_id` and the JSON of its labware, or None."""
    sql = """
        SELECT snapshot, labware FROM snapshot_log
        WHERE workspace = {workspace:String} AND run_id = {run_id:String}
            AND sequence <= {last_sequence:UInt64}
        ORDER BY sequence DESC LIMIT 1
    """
    last_sequence = get_last_log_position(watermark.log_offset)
    row = await clickhouse.query_raw(
        sql, "TSVRaw", workspace=watermark.workspace, run_id=run_id, last_sequence=last_sequence
    )
    snapshot, _, labware = row.rstrip(b"\n").partition(b"\t")
    return (snapshot, labware) if row else None


async def list_run_ids(
    clickhouse: ClickHouse, watermark: Watermark, only_run_id: str | None, after: str, limit: int
) -> tuple[list[str], int]:
    """Return up to `limit` ids above `after` of runs that have a snapshot, and the total of such runs.

    If `only_run_id` is not None, both cover only that run.
    """
    sql = f"""
        SELECT groupArraySortedIf({limit:d})(run_id, run_id > {{after:String}}), count() FROM (
            SELECT DISTINCT run_id FROM snapshot_log
            WHERE workspace = {{workspace:String}} AND sequence <= {{last_sequence:UInt64}}
                {"" if only_run_id is None else "AND run_id = {only_run_id:String}"}
        )
    """
    last_sequence = get_last_log_position(watermark.log_offset)
    ((run_ids, total_count),) = await clickhouse.query_rows(
        tuple[list[str], int],
        sql,
        workspace=watermark.workspace,
        last_sequence=last_sequence,
        only_run_id=only_run_id,
        after=after,
    )
    return run_ids, total_count


async def list_runs_with_barcode(clickhouse: ClickHouse, watermark: Watermark, barcode: str) -> list[str]:
    """Return the ids of the runs that have `barcode` in any snapshot, not necessarily the latest."""
    sql = """
        SELECT DISTINCT run_id FROM snapshot_log
        WHERE workspace = {workspace:String} AND has(barcodes, {barcode:String}) ORDER BY run_id
    """
    rows = await clickhouse.query_rows(tuple[str], sql, workspace=watermark.workspace, barcode=barcode)
    return [run_id for (run_id,) in rows]
