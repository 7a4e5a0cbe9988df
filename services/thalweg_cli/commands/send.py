"""`thalweg send`."""

import shlex
import sys
from contextlib import closing
from pathlib import Path

import click
lazy from tqdm import tqdm

from thalweg_cli.api_client import ApiClient, with_api_client
from thalweg_cli.options import create_option, parse_label
from thalweg_infra.logging_config import escape_unprintable
lazy from thalweg_cli.importers.entries import UnreadableEntry
lazy from thalweg_cli.importers.event_column import Backslashes
lazy from thalweg_cli.importers.files import STANDARD_INPUT, list_files, read_entries
lazy from thalweg_cli.importers.occurrences import OccurrenceCounter
lazy from thalweg_cli.importers.requests import classify_entry
lazy from thalweg_cli.importers.sender import Sender, SendStatistics, SourceLocation


@click.command("send")
@click.argument("files", nargs=-1, type=click.Path(exists=True, allow_dash=True))
@create_option("--connector", type=parse_label, metavar="TEXT", help="The connector_id of the events.")
@create_option("--provider", type=parse_label, metavar="TEXT", help="The provider_key of the events.")
@create_option("--run", "run_id", metavar="RUN_ID", help="The run of lab events without a runId.")
@create_option(
    "--backslashes",
    type=click.Choice(["json", "copy"]),
    help="Whether \\copy doubled them, in a dump of Marquez's event column.  [default: detected]",
)
@create_option(
    "--retry-for",
    type=click.IntRange(0),
    default=300,
    show_default=True,
    help="Seconds to keep retrying during an outage.",
)
@with_api_client
def send_events(
    api: ApiClient,
    files: tuple[str, ...],
    connector: str | None,
    provider: str | None,
    run_id: str | None,
    backslashes: Backslashes | None,
    retry_for: int,
) -> None:
    """Send events from files, directories or standard input, and wait for their validation results.

    It reads JSON, arrays, NDJSON and dumps of Marquez's lineage_events table, optionally gzipped. It is
    idempotent. The exit code is 1 if anything was rejected.
    """
    if not files and sys.stdin.isatty():
        raise click.UsageError("Pass FILES, or pipe events into standard input.")
    file_names = list(list_files(files or (STANDARD_INPUT,)))
    are_regular_files = all(
        file_name != STANDARD_INPUT and Path(file_name).is_file() for file_name in file_names
    )
    total_bytes = (
        sum(Path(file_name).stat().st_size for file_name in file_names) if are_regular_files else None
    )
    api.retry_timeout_seconds = retry_for

    def print_rejection(location: SourceLocation, message: str) -> None:
        tqdm.write(escape_unprintable(f"{location.file}:{location.line}: {message}"), sys.stderr)

    sender = Sender(api, {"connector_id": connector, "provider_key": provider}, print_rejection)
    try:
        with (
            closing(OccurrenceCounter()) as occurrences,
            tqdm(
                total=total_bytes, desc="Sending", unit="B", unit_scale=True, leave=False, disable=None
            ) as progress_bar,
        ):
            for file_name in file_names:
                display_name = "(standard input)" if file_name == STANDARD_INPUT else file_name
                for entry in read_entries(file_name, progress_bar.update, sender.flush, backslashes):
                    item = (
                        entry
                        if isinstance(entry, UnreadableEntry)
                        else classify_entry(entry, run_id, occurrences)
                    )
                    location = SourceLocation(display_name, entry.line)
                    if isinstance(item, bytes):
                        sender.add_event(location, item)
                    elif isinstance(item, UnreadableEntry):
                        sender.reject(location, item.message)
                    else:
                        sender.add_request(location, item)
            sender.finish()
    except BaseException:
        if sender.statistics.workspace:
            click.echo(
                f"Stopped early, at {_format_statistics(sender.statistics)} Run the command again to resume.",
                err=True,
            )
        raise
    finally:
        sender.close()

    click.echo(_format_statistics(sender.statistics))
    if sender.statistics.recoverable:
        click.echo(_format_recovery_hint(sender.statistics, is_piped=not are_regular_files), err=True)
    sys.exit(1 if sender.statistics.rejected else 0)


def _format_statistics(statistics: SendStatistics) -> str:
    warning_suffix = f"; {statistics.with_warnings:,} had warnings" if statistics.with_warnings else ""
    return (
        f"{statistics.accepted:,} accepted, {statistics.duplicate:,} duplicate, "
        f"{statistics.rejected:,} rejected{warning_suffix}."
    )


def _format_recovery_hint(statistics: SendStatistics, *, is_piped: bool) -> str:
    """Return the commands that make the workspace lenient and resend the input. The token is omitted."""
    context = click.get_current_context()
    explicit_options = {
        parameter.opts[0]: str(context.params[parameter.name])
        for parameter in context.command.params
        if parameter.name
        and parameter.name != "files"
        and context.get_parameter_source(parameter.name) is click.core.ParameterSource.COMMANDLINE
    }
    update_command = ["thalweg", "workspace", "update", statistics.workspace, "--lenient"]
    if "--data-dir" in explicit_options:
        update_command += ["--data-dir", explicit_options["--data-dir"]]
    token_argument = ' --token "$THALWEG_TOKEN"' if explicit_options.pop("--token", None) else ""
    files = [
        f"./{file_name}" if file_name.startswith("-") and file_name != "-" else file_name
        for file_name in context.params["files"]
    ]
    send_command = ["thalweg", "send", *files, *(part for pair in explicit_options.items() for part in pair)]
    command_line = f"{shlex.join(update_command)} && {shlex.join(send_command)}{token_argument}"
    return (
        f"A lenient workspace would accept {statistics.recoverable:,} of the rejected events. "
        f"To recover them{', with the same input' if is_piped else ''}:\n"
        f"  {escape_unprintable(command_line)}"
    )
