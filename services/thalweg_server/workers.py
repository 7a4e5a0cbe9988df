"""Worker processes that run the same roles and share one listening socket."""

import asyncio
import socket
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import loky

from thalweg_infra.processes.supervisor import ChildProcess, Supervisor
from thalweg_infra.settings import Settings

_MAX_DEFAULT_WORKERS = 4  # each ingest worker reads the whole log, and each read worker caches the catalog


def get_worker_count(settings: Settings, *, cores_per_worker: int) -> int:
    """Return `settings.workers`, or a default from the CPU count. loky respects a container's CPU quota."""
    return settings.workers or max(min(int(loky.cpu_count()) // cores_per_worker, _MAX_DEFAULT_WORKERS), 1)


async def supervise_workers(
    supervisor: Supervisor, title: str, roles: Sequence[str], settings: Settings, listener: socket.socket
) -> None:
    """Run `settings.workers` child processes that serve `roles` on `listener`. Blocks until cancelled."""
    worker_count, instance = settings.workers or 1, settings.projector_instance
    with (
        tempfile.TemporaryDirectory(prefix="thalweg-")
        if worker_count > 1
        else nullcontext("-") as socket_directory
    ):
        async with asyncio.TaskGroup() as tasks:
            for worker_index in range(worker_count):
                worker_settings = settings.replace(
                    projector_instance=instance and f"{instance}-{worker_index}"
                )
                command = [sys.executable, "-P", "-m", "thalweg_cli", "serve", *roles]
                command += ["--as-worker", str(worker_index), str(listener.fileno()), socket_directory]
                name = title if worker_count == 1 else f"{title} (worker {worker_index})"
                child = ChildProcess(
                    name, command, Path("/"), worker_settings.as_environ(), [listener.fileno()]
                )
                tasks.create_task(supervisor.supervise(child))
