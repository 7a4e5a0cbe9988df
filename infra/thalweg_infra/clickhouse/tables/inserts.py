"""Inserts that outlast a ClickHouse outage."""

from collections.abc import Sequence
from typing import Protocol

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.retry import retry_until_available


class TableModule[Row](Protocol):
    """A module of this package whose table accepts rows of type `Row`."""

    TABLE: str

    async def insert_rows(self, clickhouse: ClickHouse, rows: Sequence[Row]) -> None: ...


async def insert_with_retry[Row](
    clickhouse: ClickHouse, table: TableModule[Row], rows: Sequence[Row]
) -> None:
    """Return once `rows` are durable. Retries UnavailableError without limit, and raises QueryError."""
    await retry_until_available(f"write to {table.TABLE}", lambda: table.insert_rows(clickhouse, rows))
