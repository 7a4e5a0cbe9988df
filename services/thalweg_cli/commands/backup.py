"""`thalweg backup` and `thalweg restore`."""

from collections.abc import Callable
from pathlib import Path

import click

from thalweg_cli.options import data_dir_option, load_settings
from thalweg_cli.output import open_output_file, show_progress
from thalweg_infra.settings import Settings
from thalweg_schemas.timestamps import format_ms
lazy from thalweg_infra.backup.create import create_backup
lazy from thalweg_infra.backup.restore import restore_backup, verify_backup
lazy from thalweg_local.stack import run_standalone_kafka


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False))
@data_dir_option
def create_backup_file(file: str, data_dir: str | None) -> None:
    """Copy every delivery, workspace, member and token to a file. Thalweg may be running or stopped.

    The file contains unmasked credentials and the signing keys, so keep it private.
    """

    def write_backup(settings: Settings) -> int:
        with (
            open_output_file(file, private=True) as output,
            show_progress("Backing up", "deliveries") as on_progress,
        ):
            return sum(create_backup(settings, output, on_progress).end_offsets.values())

    settings = load_settings(data_dir=data_dir)
    if settings.kafka_servers is None and not (settings.data_dir / "kafka").exists():
        settings.require("kafka_servers")
    delivery_count = _run_with_kafka(settings, write_backup)
    click.echo(f"Backed up {delivery_count:,} deliveries.", err=file == "-")


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_dir_option
def restore_backup_file(file: Path, data_dir: str | None) -> None:
    """Restore a backup into a new data directory or new topics. If interrupted, run it again."""
    with file.open("rb") as source:
        manifest = verify_backup(source)

    def load_backup(settings: Settings) -> int:
        with file.open("rb") as source, show_progress("Restoring", "deliveries") as on_progress:
            return restore_backup(settings, source, on_progress)

    first_sequence = _run_with_kafka(load_settings(data_dir=data_dir), load_backup)
    click.echo(
        f"Restored {sum(manifest.end_offsets.values()):,} deliveries, "
        f"as of {format_ms(manifest.created_ms)}. "
        "Start Thalweg, and it fills an empty ClickHouse from them.\n"
        f"New events get sequences from {first_sequence} up, above any that the lost log issued, "
        "so consumers can resume from their checkpoints."
    )


def _run_with_kafka[T](settings: Settings, operation: Callable[[Settings], T]) -> T:
    """Run `operation`, and start the embedded broker for its duration if `settings` names no Kafka."""
    if settings.kafka_servers is not None:
        return operation(settings)

    with run_standalone_kafka(settings) as local_settings:
        return operation(local_settings)
