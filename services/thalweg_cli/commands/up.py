"""`thalweg up`."""

import os
from typing import Any

import click

from thalweg_cli.options import (
    PORT,
    create_option,
    data_dir_option,
    host_option,
    port_option,
    run_async,
    workers_option,
)
from thalweg_infra.logging_config import configure_logging
from thalweg_infra.settings import Settings
lazy from thalweg_server.launcher import launch_stack


@click.command("up")
@data_dir_option
@host_option
@port_option
@workers_option
@create_option("--kafka-port", type=PORT, help="The local Kafka's port.  [default: 5092, or a free one]")
@create_option(
    "--clickhouse-port", type=PORT, help="The local ClickHouse's port.  [default: 5123, or a free one]"
)
def run_stack(**flags: Any) -> None:
    """Run every role until Ctrl-C.

    Also runs an embedded Kafka and ClickHouse, unless THALWEG_KAFKA_SERVERS or THALWEG_CLICKHOUSE_URL is set.
    """
    settings = Settings.load(os.environ, **flags)
    configure_logging(log_format := settings.log_format or "text", settings.log_level)
    run_async(launch_stack(settings.replace(log_format=log_format)))
