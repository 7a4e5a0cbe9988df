"""`thalweg export`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast
lazy import gzip

import click
import msgspec

from thalweg_cli.api_client import ApiClient, with_api_client
from thalweg_cli.options import SEQUENCE, create_option, run_filter_option, type_filter_option
from thalweg_cli.output import open_output_file, show_progress
lazy from thalweg_cli.exporters import history, tables
lazy from thalweg_schemas.records.event import reconstruct_original_event

_FORMATS = ["ndjson", "csv", "parquet"]
_RETRY_TIMEOUT_SECONDS = 300


@click.command("export")
@create_option(
    "--output", "-o", type=click.Path(dir_okay=False), help="Gzipped if it ends in .gz.  [default: -]"
)
@create_option(
    "--format", "output_format", type=click.Choice(_FORMATS), help="[default: by file extension, or ndjson]"
)
@create_option(
    "--original", is_flag=True, help="OpenLineage events as they were sent, and the runs' snapshots."
)
@run_filter_option
@type_filter_option
@create_option(
    "--since", type=SEQUENCE, metavar="SEQUENCE", default=0, help="Only the events after this sequence."
)
@with_api_client
def export_events(
    api: ApiClient,
    output: str | None,
    output_format: str | None,
    original: bool,
    run_id: str | None,
    event_type: str | None,
    since: int,
) -> None:
    """Write a workspace's events, in order. `export --original | send` copies a workspace."""
    output = output or "-"
    output_format = output_format or next(
        (name for name in _FORMATS if output.lower().removesuffix(".gz").endswith(f".{name}")), "ndjson"
    )
    if original and output_format != "ndjson":
        raise click.UsageError("--original requires --format ndjson.")
    if output_format == "parquet" and output == "-" and sys.stdout.isatty():
        raise click.UsageError("Cannot write Parquet to a terminal: pass --output.")
    api.retry_timeout_seconds = _RETRY_TIMEOUT_SECONDS

    def iter_pages() -> Iterator[list[msgspec.Raw]]:
        # The next command in a pipeline may show its own progress bar.
        exported_count, is_piped = 0, output == "-" and not Path("/dev/stdout").is_file()
        with show_progress("Exporting", "events", hidden=is_piped) as on_progress:
            for page, total_count in history.iter_event_pages(
                api, {"runId": run_id, "type": event_type}, since
            ):
                yield page
                on_progress(exported_count := exported_count + len(page), None if since else total_count)

    with ExitStack() as stack:
        file = stack.enter_context(open_output_file(output))
        if output.lower().endswith(".gz"):
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 1, file)))
        if output_format != "ndjson":
            write_table = tables.write_csv if output_format == "csv" else tables.write_parquet
            write_table(iter_pages(), file)
            return
        for page in iter_pages():
            lines = [reconstruct_original_event(event) or event for event in page] if original else page
            file.write(b"\n".join([*lines, b""]))
        if original and event_type is None:
            file.writelines(b"%s\n" % snapshot for snapshot in history.iter_snapshots(api, run_id))
