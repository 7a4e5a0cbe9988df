"""Checks of the cluster that THALWEG_CLICKHOUSE_CLUSTER names, before replicated tables are created on it."""

import logging

import msgspec

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.errors import ConfigurationError

log = logging.getLogger(__name__)

_REQUIRED_MACROS = ("shard", "replica")  # the default Keeper path and replica name use them


async def validate_cluster(clickhouse: ClickHouse, name: str) -> None:
    """Raise ConfigurationError unless cluster `name` exists, has one shard and defines the macros."""
    sql = """
        SELECT
            (SELECT groupArray((cluster, shard_num)) FROM system.clusters),
            (SELECT groupArray(macro) FROM system.macros)
        FORMAT JSONCompactEachRow
    """
    replicas, macros = msgspec.json.decode(await clickhouse.execute(sql))
    shard_numbers = [shard_number for cluster, shard_number in replicas if cluster == name]
    if not shard_numbers:
        raise ConfigurationError(
            f"ClickHouse has no cluster {name}: correct THALWEG_CLICKHOUSE_CLUSTER, "
            "or leave it unset for one server or ClickHouse Cloud."
        )
    if (shard_count := len(set(shard_numbers))) > 1:
        raise ConfigurationError(
            f"The ClickHouse cluster {name} has {shard_count} shards, and must have one."
        )
    if missing := [macro for macro in _REQUIRED_MACROS if macro not in macros]:
        raise ConfigurationError(
            f"Replicated tables need these macros on every ClickHouse server: {', '.join(missing)}."
        )
    if len(shard_numbers) == 2:
        log.warning(
            "The ClickHouse cluster %s has 2 replicas, so a quorum is both, and projection waits while "
            "either is down. With 3 it continues.",
            name,
        )
