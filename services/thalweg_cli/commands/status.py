"""`thalweg status`."""

import sys

import click
import msgspec

from thalweg_cli.api_client import ApiClient, with_api_client
from thalweg_cli.options import create_option
from thalweg_cli.output import print_table
from thalweg_infra.logging_config import escape_unprintable

_MAX_LAG_SECONDS = 60


@click.command("status")
@create_option(
    "--format", "output_format", type=click.Choice(["text", "json"]), default="text", show_default=True
)
@with_api_client
def print_status(api: ApiClient, output_format: str) -> None:
    """Show a workspace's lag and its producers.

    The exit code is 1 if ClickHouse is down, if the projector is stalled,
    or if a delivery has waited for more than a minute.
    """
    api.retry_timeout_seconds = 0
    status = api.get("/api/v1/status")
    waiting_count, lag_seconds = status["waiting_delivery_count"], status["oldest_waiting_seconds"] or 0
    if output_format == "json":
        click.echo(msgspec.json.encode(status))
    else:
        event_count = (
            f"{status['event_count']:,}" if status["clickhouse_up"] else "unknown: ClickHouse is down"
        )
        click.echo(f"Workspace  {status['workspace_id']} ({'lenient' if status['lenient'] else 'strict'})")
        click.echo(f"Events     {event_count}")
        lag = (
            f"{waiting_count:,} deliveries, the oldest for {lag_seconds:,.1f} s" if waiting_count else "none"
        )
        click.echo(f"Lag        {lag}")
        if stall := status["stall"]:
            blocker = (
                f"delivery {stall['delivery_id']}" if stall["delivery_id"] else "another workspace's delivery"
            )
            click.echo(escape_unprintable(f"Stalled    at {blocker}. {stall['message']}"))
        for field, headers in (
            ("producers", ["PROVIDER", "LAST SEEN", "ITEMS", "REJECTED", "LAST REJECTED"]),
            ("topics", ["TOPIC", "WAITING"]),
        ):
            if status[field]:
                click.echo()
                print_table(headers, ([*row.values()] for row in status[field]))
    is_healthy = status["clickhouse_up"] and not status["stall"] and lag_seconds <= _MAX_LAG_SECONDS
    sys.exit(0 if is_healthy else 1)
