"""The projector's tasks other than projection. Each runs until it is cancelled."""

import asyncio
import logging
from collections.abc import Callable

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.errors import MissingTablesError, QueryError
from thalweg_infra.clickhouse.tables import connector_rules, rebuilds
from thalweg_infra.clickhouse.tables.inserts import insert_with_retry
from thalweg_infra.control_plane.client import ControlPlane
from thalweg_infra.errors import RestartError, UnavailableError
from thalweg_schemas.rows.graph import ConnectorRow, RebuildRow
from thalweg_streams.projector.committer import Committer

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 2
_QUERY_ERROR_DELAY_SECONDS = 30


async def copy_connector_rules(control: ControlPlane, clickhouse: ClickHouse) -> None:
    """Copy the connectors to ClickHouse for the SQL views. Every projector does; the highest version wins."""
    control_changed, copied_version = asyncio.Event(), 0
    control.change_listeners.append(control_changed.set)
    while True:
        control_changed.clear()
        if (version := control.state.connector_revision) > copied_version:
            rows = [
                ConnectorRow(
                    rule.workspace, rule.id, version, rule.fold_case, rule.namespaces, rule.private_namespaces
                )
                for rules in control.state.connectors.values()
                for rule in rules.values()
            ]
            try:
                await insert_with_retry(clickhouse, connector_rules, rows)
            except QueryError as error:
                log.error("Cannot copy the connector rules for the SQL views. %s", error)
                await asyncio.sleep(_QUERY_ERROR_DELAY_SECONDS)
                continue
            copied_version = version
        await control_changed.wait()


async def poll_clickhouse(
    clickhouse: ClickHouse, committer: Committer, on_rebuilds: Callable[[list[RebuildRow]], None]
) -> None:
    """Pass the completed rebuilds to `on_rebuilds`. Raises RestartError if ClickHouse has lost data."""
    while True:
        try:
            on_rebuilds(await rebuilds.list_completed_rebuilds(clickhouse))
            await committer.verify_watermarks()
        except MissingTablesError:
            raise RestartError(
                "ClickHouse has lost its tables. The projector restores them from Kafka when it restarts."
            ) from None
        except UnavailableError:
            pass
        except QueryError as error:
            log.error("Cannot read the rebuilds and the watermarks. %s", error)
            await asyncio.sleep(_QUERY_ERROR_DELAY_SECONDS)
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
