"""`thalweg demo`."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import click
import msgspec

from thalweg_cli.api_client import ApiClient, with_api_client
from thalweg_cli.options import create_option
from thalweg_core.errors import InvalidArgumentError
lazy from thalweg_cli.demo_data import lab, platform, shop
lazy from thalweg_cli.importers.requests import Request, create_lab_request, create_snapshot_request
lazy from thalweg_cli.importers.sender import Sender, SourceLocation


@click.command("demo")
@create_option(
    "--days",
    type=click.IntRange(1, 3_650),
    default=14,
    show_default=True,
    help="Days of history to generate.",
)
@create_option("--follow", is_flag=True, help="Then keep emitting, until Ctrl-C.")
@with_api_client
def send_demo_events(api: ApiClient, days: int, follow: bool) -> None:
    """Fill a workspace with synthetic events of a data platform and a lab protocol.

    Events cannot be deleted, so keep the demo out of a workspace that has real ones.
    """

    def raise_rejection(_: SourceLocation, message: str) -> None:
        raise InvalidArgumentError(f"A demo event was rejected: {message}")

    def send_events(provider_events: list[platform.ProviderEvent]) -> None:
        for provider, event in provider_events:
            if (sender := senders.get(provider)) is None:
                sender = senders[provider] = Sender(api, {"provider_key": provider}, raise_rejection)
            sender.add_event(SourceLocation("demo", 0), msgspec.json.encode(event))
        for sender in senders.values():
            sender.finish()

    def create_lab_requests(run: lab.Run) -> list[Request]:
        phase_requests = [create_lab_request(run.id, msgspec.json.encode(events)) for events in run.phases]
        return [create_snapshot_request(run.id, msgspec.json.encode(run.snapshot)), *phase_requests]

    def send_lab_requests(requests: list[Request]) -> None:
        for request in requests:
            lab_sender.add_request(SourceLocation("demo", 0), request)
        lab_sender.finish()

    lab_sender = Sender(api, {"provider_key": "demo-robot"}, raise_rejection)
    senders: dict[str, Sender] = {}
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    send_events(
        [
            report
            for days_ago in range(days, 0, -1)
            for report in platform.generate_nightly_events(today - timedelta(days_ago))
        ]
    )
    protocol_start = today - timedelta(hours=15)
    send_lab_requests(
        [
            request
            for run in lab.generate_protocol_runs(protocol_start)
            for request in create_lab_requests(run)
        ]
    )

    accepted_count = sum(sender.statistics.accepted for sender in (lab_sender, *senders.values()))
    flags = f" --workspace {api.workspace}" if api.workspace not in (None, "default") else ""
    click.echo(
        f"Added {accepted_count:,} reports to {lab_sender.statistics.workspace}. Some things to try:\n\n"
        "  thalweg link\n"
        f"  thalweg trace{flags} {shop.WAREHOUSE} analytics.marts.daily_revenue --direction upstream\n"
        f"  thalweg trace{flags} {shop.WAREHOUSE} analytics.raw.orders --column amount\n"
        f"  thalweg trace{flags} --kind entity barcode {lab.get_assay_barcode(protocol_start)}:A1 --depth 12"
    )
    if not follow:
        return
    click.echo("\nEmitting until Ctrl-C. `thalweg tail --since now` shows the events.")
    with suppress(KeyboardInterrupt):
        while True:
            for provider, event in platform.generate_nightly_events(
                datetime.now(UTC), time_scale=platform.LIVE_TIME_SCALE
            ):
                time.sleep(max(datetime.fromisoformat(event["eventTime"]).timestamp() - time.time(), 0))
                send_events([(provider, event)])
