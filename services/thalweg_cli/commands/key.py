"""`thalweg key`."""

import click

from thalweg_cli.control_plane import read_control_state
from thalweg_cli.options import create_option, data_dir_option, load_settings
lazy from thalweg_core.admin import signing_keys


@click.group("key")
def key_group() -> None:
    """Rotate the token signing key without a restart."""


@key_group.command("rotate")
@data_dir_option
def rotate_key(data_dir: str | None) -> None:
    """Sign new tokens with a new key. Tokens signed with older keys remain valid."""
    key_id = signing_keys.rotate_signing_key(load_settings(data_dir=data_dir))
    click.echo(f"New tokens are signed with the key {key_id}. `thalweg key retire` removes the older keys.")


@key_group.command("retire")
@create_option("--force", is_flag=True, help="Proceed even if this invalidates active tokens.")
@data_dir_option
def retire_keys(force: bool, data_dir: str | None) -> None:
    """Stop accepting every key but the newest."""
    settings, state = load_settings(data_dir=data_dir), read_control_state(data_dir)
    key_id = signing_keys.retire_signing_keys(settings, state, force=force)
    click.echo(f"Only the key {key_id} is accepted now.")
