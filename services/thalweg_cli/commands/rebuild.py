"""`thalweg rebuild`."""

import click

from thalweg_cli.control_plane import read_control_state
from thalweg_cli.options import create_option, data_dir_option, load_settings, run_async
from thalweg_cli.output import show_progress
lazy from thalweg_core.admin.workspaces import select_workspaces
lazy from thalweg_infra.clickhouse.client import ClickHouse
lazy from thalweg_streams.graph.rebuild import rebuild_workspace


@click.command("rebuild")
@create_option("--workspace", "workspace_name", help="Only this workspace.")
@data_dir_option
def rebuild_graph(workspace_name: str | None, data_dir: str | None) -> None:
    """Rebuild runs, the catalog and the graph from the stored events.

    Ingest continues, and readers get the previous generation until the new one is complete.
    """

    async def run_rebuild(name: str) -> int:
        with show_progress(name, "events") as on_progress:
            async with ClickHouse(load_settings(data_dir=data_dir), timeout=120) as clickhouse:
                return await rebuild_workspace(clickhouse, name, on_progress)

    for workspace in select_workspaces(read_control_state(data_dir), workspace_name):
        event_count = run_async(run_rebuild(workspace.name))
        click.echo(f"Rebuilt {workspace.name} from {event_count:,} events.")
