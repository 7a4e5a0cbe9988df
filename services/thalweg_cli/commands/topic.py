"""`thalweg topic`."""

import click

from thalweg_cli.control_plane import read_control_state, run_with_control_plane
from thalweg_cli.options import create_option, data_dir_option, parse_label, workspace_option
from thalweg_cli.output import print_table
lazy from thalweg_core.admin import topics


@click.group("topic")
def topic_group() -> None:
    """Ingest events from Kafka topics."""


@topic_group.command("bind")
@click.argument("name")
@workspace_option
@create_option("--connector", type=parse_label, metavar="TEXT", help="The connector_id of its events.")
@create_option(
    "--provider",
    type=parse_label,
    metavar="TEXT",
    help="The provider_key of its events.  [default: kafka:NAME]",
)
@data_dir_option
def bind_topic(
    name: str, workspace: str, connector: str | None, provider: str | None, data_dir: str | None
) -> None:
    """Ingest each record of a topic as a delivery, starting at the oldest unconsumed record."""
    run_with_control_plane(
        data_dir,
        lambda control: topics.bind_topic(control, name, workspace, connector=connector, provider=provider),
    )
    click.echo(f"The records of {name} now go to {workspace}.")


@topic_group.command("unbind")
@click.argument("name")
@data_dir_option
def unbind_topic(name: str, data_dir: str | None) -> None:
    """Stop consuming a topic. Its records and Thalweg's committed offsets remain."""
    run_with_control_plane(data_dir, lambda control: topics.unbind_topic(control, name))
    click.echo(f"The topic {name} is no longer read.")


@topic_group.command("list")
@data_dir_option
def list_topics(data_dir: str | None) -> None:
    """List the bound topics."""
    rows = (
        (binding.topic, binding.workspace, binding.connector, binding.provider)
        for binding in topics.list_bindings(read_control_state(data_dir))
    )
    print_table(["TOPIC", "WORKSPACE", "CONNECTOR", "PROVIDER"], rows)
