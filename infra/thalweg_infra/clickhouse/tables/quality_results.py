"""The table `quality_log`: the results of data quality assertions."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables.conditions import IN_GENERATION
from thalweg_schemas.rows.graph import Generation, QualityRow

TABLE = "quality_log"

_MAX_RESULTS = 1_000


class QualityResult(NamedTuple):
    time_us: int
    run_id: str
    assertion: str
    name: str
    column: str
    success: bool
    severity: str
    expected: str
    actual: str


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[QualityRow]) -> None:
    await clickhouse.insert(TABLE, rows)


async def list_latest_quality_results(
    clickhouse: ClickHouse, generation: Generation, dataset_ids: Collection[int]
) -> list[QualityResult]:
    """Return the latest result of each assertion on `dataset_ids`. At equal times, a failure wins."""
    sql = f"""
        SELECT {", ".join(QualityResult._fields)} FROM quality_log
        PREWHERE {IN_GENERATION} AND dataset IN {{dataset_ids:Array(UInt64)}}
        ORDER BY time_us DESC, success, id LIMIT 1 BY assertion, name, column LIMIT {_MAX_RESULTS}
    """
    return await clickhouse.query_rows(
        QualityResult, sql, **generation._asdict(), dataset_ids=list(dataset_ids)
    )
