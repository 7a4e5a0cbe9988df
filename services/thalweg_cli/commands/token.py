"""`thalweg token`."""

import re

import click

from thalweg_cli.control_plane import read_control_state, run_with_control_plane
from thalweg_cli.options import create_option, data_dir_option, load_settings, parse_label
from thalweg_cli.output import print_table
from thalweg_core.errors import InvalidArgumentError
from thalweg_infra.logging_config import escape_unprintable
from thalweg_schemas.timestamps import format_ms
lazy from thalweg_core.admin import signing_keys, tokens

_SECONDS_BY_UNIT = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800, "y": 31_536_000}


def _parse_scopes(value: str) -> tuple[str, ...]:
    try:
        return tokens.normalize_scopes(scope.strip() for scope in value.split(","))
    except InvalidArgumentError as error:
        raise click.BadParameter(str(error)) from None


def _parse_lifetime(value: str) -> int:
    """Return the seconds in a duration such as `90d`."""
    match = re.fullmatch(r"([1-9][0-9]{0,9})([smhdwy])", value)
    if match is None or (seconds := int(match[1]) * _SECONDS_BY_UNIT[match[2]]) > tokens.MAX_LIFETIME_SECONDS:
        raise click.BadParameter(
            "Expected a number and a unit (s, m, h, d, w or y), such as 90d; at most 100y."
        )
    return seconds


@click.group("token")
def token_group() -> None:
    """Create, list and revoke tokens."""


@token_group.command("create")
@create_option(
    "--user", required=True, type=parse_label, metavar="TEXT", help="The user whose roles the token has."
)
@create_option("--workspace", help="If omitted, the token is unscoped, and requests name the workspace.")
@create_option(
    "--scope",
    "scopes",
    type=_parse_scopes,
    metavar="LIST",
    default="read,write",
    show_default=True,
    help="Comma-separated: read, write, metrics.",
)
@create_option(
    "--expires",
    "lifetime_seconds",
    type=_parse_lifetime,
    metavar="DURATION",
    default="90d",
    show_default=True,
    help="The token's lifetime.",
)
@create_option("--connector", type=parse_label, metavar="TEXT", help="The default for connector_id.")
@create_option("--provider", type=parse_label, metavar="TEXT", help="The default for provider_key.")
@data_dir_option
def create_token(
    user: str,
    workspace: str | None,
    scopes: tuple[str, ...],
    lifetime_seconds: int,
    connector: str | None,
    provider: str | None,
    data_dir: str | None,
) -> None:
    """Print a new token. It is shown only once."""
    issued = run_with_control_plane(
        data_dir,
        lambda control: tokens.issue_token(
            control, user, workspace, scopes, lifetime_seconds, connector=connector, provider=provider
        ),
    )
    if issued.is_role_missing:
        click.echo(f"{user} has no role in {workspace} yet: assign one with `thalweg member set`.", err=True)
    click.echo(issued.signed_token)


@token_group.command("list")
@create_option("--user", help="Only this user's tokens.")
@create_option("--workspace", help="Only the tokens for this workspace.")
@data_dir_option
def list_tokens(user: str | None, workspace: str | None, data_dir: str | None) -> None:
    """List the tokens, oldest first."""
    state = read_control_state(data_dir)
    key_ids = signing_keys.list_key_ids(load_settings(data_dir=data_dir))
    rows = []
    for token, status in tokens.list_tokens(state, key_ids, user=user, workspace=workspace):
        expiry = format_ms(token.expires_at * 1000).replace(".000", "")
        rows.append(
            (token.id, token.user, token.workspace, ",".join(token.scopes), expiry, token.key, status)
        )
    print_table(["ID", "USER", "WORKSPACE", "SCOPES", "EXPIRES", "KEY", "STATUS"], rows)


@token_group.command("revoke")
@click.argument("id_or_token")
@data_dir_option
def revoke_token(id_or_token: str, data_dir: str | None) -> None:
    """Revoke a token, given its id or the token itself. Its open streams are closed."""
    token_id = run_with_control_plane(data_dir, lambda control: tokens.revoke_token(control, id_or_token))
    click.echo(f"Revoked the token {escape_unprintable(token_id)}.")
