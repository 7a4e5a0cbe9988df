"""Options and parameter types that commands share, and the settings and event loop that they run with."""

import logging
import os
from collections.abc import Callable, Coroutine
from typing import Any

import click
lazy import uvloop

from thalweg_core.errors import InvalidArgumentError
from thalweg_infra.logging_config import configure_logging
from thalweg_infra.settings import Settings
from thalweg_local.data_directory import find_settings
lazy from thalweg_core.admin.labels import validate_labels

PORT = click.IntRange(1, 65535)
SEQUENCE = click.IntRange(0, 2**63 - 1)


def create_option[F: Callable[..., Any]](flag: str, *names: str, **attributes: Any) -> Callable[[F], F]:
    """Return a `click.option` that also reads the environment: THALWEG_DATA_DIR for `--data-dir`."""
    variable = "THALWEG_" + flag.partition("/")[0].lstrip("-").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


data_dir_option = create_option("--data-dir", metavar="DIRECTORY", help="The data directory.")
host_option = create_option("--host", help="The address to serve HTTP on.  [default: 127.0.0.1]")
port_option = create_option("--port", type=PORT, help="The port to serve HTTP on.  [default: 5080]")
workers_option = create_option(
    "--workers", type=click.IntRange(1, 64), help="Processes per role.  [default: by CPU count]"
)
workspace_option = create_option("--workspace", required=True, help="The workspace's name.")
run_filter_option = create_option("--run", "run_id", metavar="RUN_ID", help="Only this run's events.")
type_filter_option = create_option("--type", "event_type", help="Only the events of this type.")


def parse_label(value: str) -> str:
    """A click parameter type that reports an invalid label as a usage error."""
    try:
        validate_labels(value=value)
    except InvalidArgumentError as error:
        raise click.BadParameter(str(error)) from None
    return value


def load_settings(**flags: Any) -> Settings:
    return find_settings(dict(os.environ), **flags)


def run_async[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on uvloop. An exception group is unwrapped to its first exception."""
    if not logging.getLogger().handlers:
        configure_logging()
    try:
        return uvloop.run(coroutine)
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__
