"""Starting child processes, restarting those that exit, and leaving no orphans."""

import asyncio
import logging
import os
import signal
import subprocess
import time
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from thalweg_infra.errors import ConfigurationError

log = logging.getLogger(__name__)

_MAX_EARLY_EXITS = 5
_EARLY_EXIT_SECONDS = 10
_RESTART_DELAY_STEP_SECONDS = 0.2
_MAX_RESTART_DELAY_SECONDS = 5
_STOP_TIMEOUT_SECONDS = 15


@dataclass(frozen=True, eq=False)
class ChildProcess:
    name: str
    command: list[str]
    working_directory: Path
    environ: dict[str, str] = field(default_factory=dict, repr=False)
    descriptors: Sequence[int] = ()
    log_file: Path | None = None
    is_dependency: bool = False  # stopped after the children that are not dependencies


class Supervisor:
    def __init__(self, *shared_descriptors: int) -> None:
        self.has_started = False  # once true, a child in a crash loop does not stop the others
        self._shared_descriptors = shared_descriptors
        self._processes: dict[ChildProcess, subprocess.Popen[bytes]] = {}
        # Children join the watchdog's process group. However this process exits, the pipe closes, and the
        # watchdog kills the group. The group also isolates them from Ctrl-C, so that they stop in order.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0
        )

    async def supervise(self, child: ChildProcess) -> None:
        """Run `child` and restart it whenever it exits. After cancellation, it keeps running until `stop`.

        Raises ConfigurationError if it exits with EX_CONFIG, or is in a crash loop before `has_started`.
        """
        early_exit_count = 0
        while True:
            started_at = time.monotonic()
            process = self._processes[child] = self._spawn_child(child)
            exit_code = await _wait_for_exit(process, 0.25)
            if exit_code == os.EX_CONFIG:
                raise ConfigurationError(
                    f"{child.name} exited with a configuration error: see the messages above."
                )
            early_exit_count = (
                early_exit_count + 1 if time.monotonic() - started_at < _EARLY_EXIT_SECONDS else 0
            )
            if early_exit_count >= _MAX_EARLY_EXITS and not self.has_started:
                raise ConfigurationError(
                    f"{child.name} exited {early_exit_count} times in a row during startup: "
                    f"see {child.log_file or 'the messages above'}."
                )
            log.warning("%s stopped with code %d, restarting.", child.name, exit_code)
            await asyncio.sleep(
                min(_RESTART_DELAY_STEP_SECONDS * early_exit_count, _MAX_RESTART_DELAY_SECONDS)
            )

    async def run_until_signal(self, job: Coroutine[None, None, None]) -> None:
        """Run `job` until it ends or SIGINT, SIGTERM or SIGHUP arrives, and then stop all children."""
        job_task, loop = asyncio.create_task(job), asyncio.get_running_loop()
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(signal_number, job_task.cancel)
        try:
            with suppress(asyncio.CancelledError):
                await job_task
        finally:
            stop_task = asyncio.create_task(self.stop())
            loop.add_signal_handler(signal.SIGINT, stop_task.cancel)  # a second Ctrl-C kills the children
            with suppress(asyncio.CancelledError):
                await stop_task

    async def stop(self) -> None:
        """Send SIGTERM to the children, dependencies last, and wait. Kill those that exceed the timeout."""
        try:
            for is_dependency in (False, True):
                processes = [
                    process
                    for child, process in self._processes.items()
                    if child.is_dependency == is_dependency
                ]
                for process in processes:
                    process.send_signal(signal.SIGTERM)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_STOP_TIMEOUT_SECONDS):
                        for process in processes:
                            await _wait_for_exit(process, 0.02)
        finally:
            for process in self._processes.values():
                process.kill()
                process.wait()
            self._watchdog.communicate()

    def _spawn_child(self, child: ChildProcess) -> subprocess.Popen[bytes]:
        with (child.log_file or Path(os.devnull)).open("ab") as output:
            return subprocess.Popen(
                child.command,
                cwd=child.working_directory,
                env=os.environ | child.environ,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output if child.log_file else None,
                pass_fds=[*self._shared_descriptors, *child.descriptors],
                process_group=self._watchdog.pid,
                umask=0o077,
            )


async def _wait_for_exit(process: subprocess.Popen[bytes], poll_interval: float) -> int:
    # Polls a Popen, because uvloop cannot start a child in a given process group.
    while (exit_code := process.poll()) is None:  # noqa: ASYNC110
        await asyncio.sleep(poll_interval)
    return exit_code
