"""The oldest supported ClickHouse engine behind the embedded server, for THALWEG_TEST_OLDEST_CLICKHOUSE=1."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import httpx

from tests.support.environments import create_environment
from tests.support.processes import create_clean_environ
from thalweg_infra.clickhouse.client import MIN_SERVER_VERSION
from thalweg_infra.processes.ports import get_port, reserve_port

_ROOT = Path(__file__).parents[2]
_PASSWORD = "only-for-tests"
_SERVER_PACKAGES = (
    "cachetools",
    "cramjam",
    "httptools",
    "msgspec",
    "platformdirs",
    "python-multipart",
    "starlette",
    "uvicorn",
)

# That release of chDB has no streaming insert, so the rows go through a file.
_SERVER_SCRIPT = """
import contextlib, tempfile, types
from chdb.state.sqlitelike import Connection

@contextlib.contextmanager
def send_insert(connection, statement, input_format):
    with tempfile.NamedTemporaryFile(dir=".") as file:
        def finish():
            file.flush()
            connection.query(f"{statement} FROM INFILE '{file.name}' FORMAT {input_format}")
            return types.SimpleNamespace(rows_written=0)
        yield types.SimpleNamespace(append=file.write, finish=finish)

Connection.send_insert, Connection.interrupt = send_insert, lambda connection: None
from thalweg_local.clickhouse.server import main
main()
"""


@contextmanager
def run_oldest_clickhouse():
    """Run the server and yield the environment variables that point `thalweg up` at it."""
    release = "{}.{}".format(*MIN_SERVER_VERSION)
    packages = [f"{name}=={version(name)}" for name in _SERVER_PACKAGES]
    python = create_environment(f"chdb-core=={release}.*", *packages, python="3.14") / "bin" / "python"
    environ = create_clean_environ(
        PYTHONPATH=os.pathsep.join(str(_ROOT / name) for name in ("infra", "schemas")),
        THALWEG_CLICKHOUSE_PASSWORD=_PASSWORD,
        TZ="UTC",
    )
    with (
        tempfile.TemporaryDirectory() as directory,
        reserve_port(None, "--clickhouse-port") as listener,
        subprocess.Popen(
            [python, "-c", _SERVER_SCRIPT, str(listener.fileno())],
            cwd=directory,
            env=environ,
            pass_fds=[listener.fileno()],
        ) as server,
    ):
        try:
            url = f"http://127.0.0.1:{get_port(listener)}"
            response = httpx.post(url, content="SELECT version()", auth=("default", _PASSWORD), timeout=60)
            assert response.text.startswith(f"{release}.")
            yield {"THALWEG_CLICKHOUSE_URL": url, "THALWEG_CLICKHOUSE_PASSWORD": _PASSWORD}
        finally:
            server.kill()
