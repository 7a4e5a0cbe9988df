"""The table `connector_rules`: a copy of the control plane's connectors, which only the SQL views read."""

from collections.abc import Sequence

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_schemas.rows.graph import ConnectorRow

TABLE = "connector_rules"


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[ConnectorRow]) -> None:
    await clickhouse.insert(TABLE, rows)
