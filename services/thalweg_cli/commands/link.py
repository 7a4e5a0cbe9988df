"""`thalweg link`."""

import click

from thalweg_cli.options import create_option, data_dir_option, load_settings
lazy from thalweg_infra.auth.signing_keys import load_signing_keys
lazy from thalweg_infra.auth.tokens import create_sign_in_link


@click.command("link")
@create_option("--url", help="Thalweg's base URL for your browser.  [default: the local stack]")
@data_dir_option
def print_sign_in_link(url: str | None, data_dir: str | None) -> None:
    """Print a single-use link that signs in to the UI as the operator."""
    settings = load_settings(data_dir=data_dir)
    click.echo(create_sign_in_link((url or settings.url).rstrip("/"), load_signing_keys(settings)[0]))
