"""The table `link_log`: symlinks between datasets, and edge sets that occur in one run."""

from collections.abc import Sequence
from typing import NamedTuple

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_schemas.rows.graph import LinkKind, LinkRow

TABLE = "link_log"


class StoredLink(NamedTuple):
    position: int
    id: int
    kind: LinkKind
    members: list[int]


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[LinkRow]) -> None:
    await clickhouse.insert(TABLE, rows)
