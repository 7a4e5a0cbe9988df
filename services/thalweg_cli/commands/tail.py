"""`thalweg tail`."""

import signal
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from thalweg_cli.api_client import ApiClient, with_api_client
from thalweg_cli.options import SEQUENCE, create_option, run_filter_option, type_filter_option
from thalweg_infra.logging_config import escape_unprintable
lazy from thalweg_cli.exporters.checkpoints import Checkpoint
lazy from thalweg_cli.exporters.history import iter_event_pages
lazy from thalweg_infra.auth.tokens import decode_unverified_claims

EncodedEvents = Sequence[bytes | msgspec.Raw]

_RECONNECT_DELAY_SECONDS = 0.2


def _parse_since(value: str) -> int | None:
    return None if value == "now" else int(SEQUENCE.convert(value, None, None))


@click.command("tail")
@run_filter_option
@type_filter_option
@create_option(
    "--since", type=_parse_since, metavar="SEQUENCE", default="0", help="Start after this sequence, or `now`."
)
@create_option(
    "--checkpoint",
    "checkpoint_path",
    type=click.Path(dir_okay=False),
    help="Save the last sequence in this file, and resume from it.",
)
@create_option("--follow/--no-follow", default=True, help="With --no-follow, exit once caught up.")
@create_option(
    "--format", "output_format", type=click.Choice(["text", "ndjson"]), help="[default: text on a terminal]"
)
@with_api_client
def tail_events(
    api: ApiClient,
    run_id: str | None,
    event_type: str | None,
    since: int | None,
    checkpoint_path: str | None,
    follow: bool,
    output_format: str | None,
) -> None:
    """Print a workspace's events in order, and then new ones as they arrive."""
    filters, checkpoint = {"runId": run_id and run_id.lower(), "type": event_type}, None
    if checkpoint_path is not None:
        workspace = api.workspace or decode_unverified_claims(api.token or "").get("workspace")
        checkpoint = Checkpoint(Path(checkpoint_path), {"workspace": workspace, **filters})
        since = since if (saved_sequence := checkpoint.load()) is None else saved_sequence
    if follow:
        api.retry_timeout_seconds = float("inf")
        batches = _follow_stream(api, filters, since)
    elif since is None:
        raise click.UsageError("`--since now` requires --follow.")
    else:
        pages = iter_event_pages(api, filters, since)
        batches = ((page, int(msgspec.json.decode(page[-1])["sequence"])) for page, _ in pages if page)

    is_text_output = output_format == "text" or (output_format is None and sys.stdout.isatty())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    last_printed_sequence = None
    try:
        for events, sequence in batches:
            lines = (
                [_format_event(msgspec.json.decode(event)).encode() for event in events]
                if is_text_output
                else events
            )
            sys.stdout.buffer.write(b"\n".join([*lines, b""]))
            sys.stdout.buffer.flush()
            last_printed_sequence = sequence
            if checkpoint:
                checkpoint.save(last_printed_sequence)
    except KeyboardInterrupt:
        if checkpoint and last_printed_sequence is not None:
            checkpoint.save(last_printed_sequence)


def _follow_stream(
    api: ApiClient, filters: dict[str, Any], since: int | None
) -> Iterator[tuple[EncodedEvents, int]]:
    """Yield each batch of events with the sequence to resume from, and reconnect when the stream ends.

    The server replays the events after `since`, so none is lost between connections.
    """
    while True:
        headers, chunks = api.stream("/v1/lineage/events/stream", **filters, since=since)
        if since is None:
            yield [], (since := int(headers["thalweg-since"]))
        partial_line = bytearray()
        for chunk in chunks:
            complete_lines, newline, remainder = chunk.rpartition(b"\n")
            if newline:
                lines = b"".join([partial_line, complete_lines]).split(b"\n")
                partial_line.clear()
                if events := [line[6:] for line in lines if line.startswith(b"data: ")]:
                    yield events, (since := int(msgspec.json.decode(events[-1])["sequence"]))
            partial_line += remainder
        time.sleep(_RECONNECT_DELAY_SECONDS)


def _format_event(event: dict[str, Any]) -> str:
    subject = (event.get("extras") or {}).get("job") or (event.get("extras") or {}).get("dataset")
    if isinstance(subject, dict):
        description = f"{subject.get('name')} [{subject.get('namespace')}]"
    else:
        entity_ids = ((event.get(side) or {}).get("entity_id") for side in ("inputs", "outputs"))
        description = " -> ".join(str(entity_id) for entity_id in entity_ids if entity_id)
    return escape_unprintable(
        f"{event['sequence']:>12}  {event['timestamp']}  {event['operation']:<9} {description}"
    )
