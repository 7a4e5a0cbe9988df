"""`thalweg serve`."""

import socket
from pathlib import Path
from typing import Any

import click

from thalweg_cli.options import (
    data_dir_option,
    host_option,
    load_settings,
    port_option,
    run_async,
    workers_option,
)
from thalweg_infra.logging_config import configure_logging
lazy from thalweg_http.worker_group import WorkerGroup
lazy from thalweg_infra.processes.ports import open_listener
lazy from thalweg_infra.processes.supervisor import Supervisor
lazy from thalweg_server.process import run_server
lazy from thalweg_server.workers import get_worker_count, supervise_workers


@click.command("serve")
@click.argument("roles", nargs=-1, required=True, type=click.Choice(["ingest", "read", "projector"]))
@data_dir_option
@host_option
@port_option
@workers_option
@click.option("--as-worker", type=(int, int, Path), hidden=True)  # passed by `supervise_workers`
def serve_roles(roles: tuple[str, ...], as_worker: tuple[int, int, Path] | None, **flags: Any) -> None:
    """Run a role, or several in one process."""
    settings = load_settings(**flags)
    configure_logging(settings.log_format or "json", settings.log_level)
    for setting_name in ("kafka_servers", "clickhouse_url"):
        settings.require(setting_name)
    if as_worker:
        worker_index, listener_descriptor, socket_directory = as_worker
        worker_count = settings.workers or 1
        worker_group = WorkerGroup(socket_directory, worker_count, worker_index) if worker_count > 1 else None
        run_async(run_server(settings, roles, socket.socket(fileno=listener_descriptor), worker_group))
        return

    settings = settings.replace(workers=get_worker_count(settings, cores_per_worker=2))
    with open_listener(settings.host, settings.port, "--port") as listener:
        if settings.workers == 1:
            run_async(run_server(settings, roles, listener, None))
        else:
            supervisor = Supervisor()
            workers = supervise_workers(supervisor, "The server", roles, settings, listener)
            run_async(supervisor.run_until_signal(workers))
