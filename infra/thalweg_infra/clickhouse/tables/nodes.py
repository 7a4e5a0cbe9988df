"""The table `node_log`: the names of jobs and datasets."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_schemas.rows.graph import NodeRow

TABLE = "node_log"


class StoredNode(NamedTuple):
    position: int
    id: int
    kind: Literal["job", "dataset"]
    connector: str
    namespace: str
    name: str
    reported: bool


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[NodeRow]) -> None:
    await clickhouse.insert(TABLE, rows)
