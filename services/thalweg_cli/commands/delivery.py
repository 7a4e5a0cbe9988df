"""`thalweg delivery`."""

import getpass
import uuid

import click

from thalweg_cli.control_plane import read_control_state, run_with_control_plane
from thalweg_cli.options import create_option, data_dir_option, load_settings, parse_label, workspace_option
from thalweg_cli.output import print_table
from thalweg_schemas.timestamps import format_ms
lazy from thalweg_core.admin import rejections


@click.group("delivery")
def delivery_group() -> None:
    """Reject a delivery that stalls the projector."""


@delivery_group.command("reject")
@click.argument("delivery_id", metavar="ID", type=click.UUID)
@workspace_option
@create_option(
    "--reason", required=True, type=parse_label, metavar="TEXT", help="Shown in the delivery's errors."
)
@create_option(
    "--timeout",
    "timeout_seconds",
    type=click.IntRange(0),
    default=600,
    show_default=True,
    help="Seconds to wait for the projector.",
)
@data_dir_option
def reject_delivery(
    delivery_id: uuid.UUID, workspace: str, reason: str, timeout_seconds: int, data_dir: str | None
) -> None:
    """Reject every item of a delivery that is not yet projected, also in every replay. Its bytes are kept.

    Every projector restarts, and the workspace's graph is rebuilt before its partition continues.
    """
    settings, actor = load_settings(data_dir=data_dir), _get_login_name()
    run_with_control_plane(
        data_dir,
        lambda control: rejections.reject_delivery(
            control,
            settings,
            workspace,
            delivery_id,
            reason=reason,
            actor=actor,
            timeout_seconds=timeout_seconds,
        ),
    )
    click.echo(f"Rejected delivery {delivery_id}.")


@delivery_group.command("rejections")
@data_dir_option
def list_rejections(data_dir: str | None) -> None:
    """List every request to reject a delivery, oldest first."""
    rows = (
        (
            format_ms(request.requested_ms),
            request.workspace,
            request.delivery_id,
            status,
            request.actor,
            request.reason,
        )
        for request, status in rejections.list_rejections(read_control_state(data_dir))
    )
    print_table(["TIME", "WORKSPACE", "DELIVERY", "STATE", "ACTOR", "REASON"], rows)


def _get_login_name() -> str:
    try:
        return getpass.getuser()
    except OSError:  # a container's user id need not have a name
        return "operator"
