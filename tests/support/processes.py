"""Child processes for tests: their environment, ports and lifecycle."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.support.waiting import wait_until
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.processes.ports import get_port, reserve_port

THALWEG_COMMAND = [sys.executable, "-m", "thalweg_cli"]
UV_SCRIPT = Path(__file__).parents[2] / "scripts" / "uv"

_INHERITED_SETTINGS = ("THALWEG_CACHE_DIR", "THALWEG_MAVEN_MIRROR")
_PORTS_PER_WORKER = 2_000
_FIRST_PORT = 12_000 + _PORTS_PER_WORKER * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:]) % 10)
_port_counter = itertools.count(os.getpid() * 97)


def create_clean_environ(**overrides):
    """Return `os.environ` without the `THALWEG_*` settings that could point a test at a real deployment."""
    environ = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("THALWEG_") or name in _INHERITED_SETTINGS
    }
    environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Otherwise every process recompiles the source.
    # One worker, so that a test can signal the only process of a role.
    return environ | {"THALWEG_WORKERS": "1"} | overrides


def find_free_port():
    """Return a port below the ephemeral range, so that no client socket takes it while its server is down."""
    while True:
        with (
            suppress(ConfigurationError),
            reserve_port(_FIRST_PORT + next(_port_counter) % _PORTS_PER_WORKER, "--port") as listener,
        ):
            return get_port(listener)


@contextmanager
def suspend_process(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def has_exited(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_command_failed(result, fragment, exit_code=os.EX_CONFIG):
    """Assert that the `CompletedProcess` `result` has `exit_code`, and `fragment` in its stderr."""
    assert (result.returncode, fragment in result.stderr) == (exit_code, True), result.stderr


class ServerProcess:
    """A `thalweg` command that serves HTTP and writes its stdout and stderr to `log_file`."""

    def __init__(self, arguments, log_file, environ, port=None):
        self.port = port or find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log_file = log_file
        with log_file.open("w") as output:
            self.popen = subprocess.Popen(
                [*THALWEG_COMMAND, *arguments, "--port", str(self.port)],
                env=create_clean_environ(**environ),
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    @property
    def output(self):
        return self._log_file.read_text()

    def wait_until(self, check, timeout=120):
        """Poll `check` and return `self`. Stop the process and raise if it exits or `seconds` elapse."""

        def check_while_running():
            assert self.popen.poll() is None, self.output
            return check()

        try:
            wait_until(check_while_running, timeout)
        except BaseException:
            self.stop()
            raise
        return self

    def list_children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", timeout=5).status_code == 200

    def stop(self, signal_number=signal.SIGTERM):
        """Send `signal_number`, wait for the process to exit, and return its exit code."""
        self.popen.send_signal(signal_number)
        try:
            return self.popen.wait(40)
        finally:
            self.popen.kill()
