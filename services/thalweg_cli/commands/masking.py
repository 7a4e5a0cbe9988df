"""`thalweg masking`."""

import click

from thalweg_cli.control_plane import read_control_state, run_with_control_plane
from thalweg_cli.options import create_option, data_dir_option, workspace_option
from thalweg_cli.output import print_table
from thalweg_core.errors import InvalidArgumentError
lazy from thalweg_core.admin import masking


@click.group("masking")
def masking_group() -> None:
    """Add secret names and patterns to a workspace's masking."""


# These two options read no environment variable: a stray THALWEG_NAME must not become a rule.
@masking_group.command("set")
@workspace_option
@click.option("--name", "names", multiple=True, metavar="NAME", help="Mask the values under this name.")
@click.option(
    "--pattern",
    "patterns",
    multiple=True,
    metavar="REGEX",
    help="Mask group 1 of this RE2 pattern, or the whole match if it has no group.",
)
@data_dir_option
def set_masking_rules(
    workspace: str, names: tuple[str, ...], patterns: tuple[str, ...], data_dir: str | None
) -> None:
    """Replace a workspace's rules. They apply to deliveries received from now on."""
    try:  # an invalid rule is a usage error, reported without connecting to Kafka
        masking.build_masking_rules(workspace, names, patterns)
    except InvalidArgumentError as error:
        raise click.UsageError(str(error)) from None
    rules = run_with_control_plane(
        data_dir, lambda control: masking.set_masking_rules(control, workspace, names, patterns)
    )
    click.echo(
        f"Set the masking rules of {workspace} (names: {len(rules.names)}, patterns: {len(rules.patterns)})."
    )


@masking_group.command("list")
@create_option("--workspace", help="Only this workspace's rules.")
@data_dir_option
def list_masking_rules(workspace: str | None, data_dir: str | None) -> None:
    """List the names and patterns that workspaces add."""
    rows = (
        (rules.workspace, kind, value)
        for rules in masking.list_masking_rules(read_control_state(data_dir), workspace)
        for kind, values in (("name", rules.names), ("pattern", rules.patterns))
        for value in values
    )
    print_table(["WORKSPACE", "KIND", "VALUE"], rows)
