"""`thalweg connection`."""

from urllib.parse import quote

import click

from thalweg_cli.options import data_dir_option, load_settings
lazy from thalweg_infra.kafka.config import get_connection_properties


@click.command("connection")
@click.argument("server", type=click.Choice(["kafka", "clickhouse"]))
@data_dir_option
def print_connection(server: str, data_dir: str | None) -> None:
    """Print Kafka's or ClickHouse's connection details, including the password or client secret.

    For Kafka these are librdkafka properties, for kcat -F or confluent-kafka. For ClickHouse
    it is a URL, for curl or for the dsn of clickhouse-connect.
    """
    settings = load_settings(data_dir=data_dir)
    if server == "kafka":
        for name, value in get_connection_properties(settings).items():
            click.echo(f"{name}={value}")
    else:
        scheme, _, address = settings.require("clickhouse_url").rstrip("/").partition("://")
        user, password = quote(settings.clickhouse_user, ""), quote(settings.clickhouse_password, "")
        click.echo(f"{scheme}://{user}:{password}@{address}/")
