"""A Thalweg deployment for tests, started with `thalweg up`."""

import asyncio
import json
import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from tests.support.api_client import Client
from tests.support.processes import (
    THALWEG_COMMAND,
    ServerProcess,
    create_clean_environ,
    find_free_port,
    has_exited,
)
from tests.support.waiting import wait_until
from thalweg_infra.auth.tokens import create_token
from thalweg_infra.control_plane.client import open_control_plane
from thalweg_local.data_directory import find_settings
from thalweg_schemas.records.control import Connector, Membership

_COMMAND_FRAGMENTS = {
    "kafka": "kafka.Kafka",
    "clickhouse": "thalweg_local.clickhouse.server",
    "api": "serve ingest",
    "projector": "serve projector",
}


class Stack:
    """As a context manager, starts `thalweg up` with `environ` and stops it with all its replicas."""

    def __init__(self, directory, **environ):
        self.directory = directory
        self.data_dir = directory / "data"
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._environ = environ
        self._replicas = []
        self._clients = []
        self.up = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        for process in [*self._replicas, self.up]:
            process.stop()

    def start(self):
        self.directory.mkdir(exist_ok=True)
        # Stacks start concurrently, so the default ports would race.
        ports = {
            "THALWEG_KAFKA_PORT": str(find_free_port()),
            "THALWEG_CLICKHOUSE_PORT": str(find_free_port()),
        }
        self.up = ServerProcess(
            ["up", "--data-dir", str(self.data_dir)],
            self.directory / "up.log",
            ports | self._environ,
            self.port,
        )
        self.up.wait_until(lambda: "Thalweg is ready" in self.up.output)
        return self

    @property
    def first_token(self):
        return re.search(r"THALWEG_TOKEN=(\S+)", self.up.output)[1]

    @property
    def settings(self):
        return find_settings({}, data_dir=str(self.data_dir))

    def list_processes(self):
        return self.up.list_children()

    def get_child(self, name):
        """Wait for the running child process `name`, a key of `_COMMAND_FRAGMENTS`, and return it."""
        fragment = _COMMAND_FRAGMENTS[name]

        def find_child():
            running = (process for process in self.list_processes() if not has_exited(process))
            return next((process for process in running if fragment in " ".join(process.cmdline())), None)

        return wait_until(find_child)

    def start_server(self, *roles, wait=True, port=None, **environ):
        """Start a replica of `roles` with a separate data directory, as on another host."""
        name = uuid.uuid4().hex
        settings = self.settings.replace(data_dir=self.directory / name, workers=1)
        process = ServerProcess(
            ["serve", *roles], self.directory / f"{name}.log", settings.as_environ() | environ, port
        )
        self._replicas.append(process)
        return process.wait_until(process.is_ready) if wait else process

    def run_cli(self, *arguments, check=True, stdin="", **environ):
        result = subprocess.run(
            [*THALWEG_COMMAND, *arguments],
            input=stdin,
            env=create_clean_environ(**{"THALWEG_DATA_DIR": str(self.data_dir)} | environ),
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    @contextmanager
    def start_cli(self, *arguments, **environ):
        """Yield the `Popen` of a command with piped streams. Kill it when the context exits."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environ = create_clean_environ(THALWEG_DATA_DIR=str(self.data_dir), **environ)
        with subprocess.Popen([*THALWEG_COMMAND, *arguments], env=environ, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def run_sql(self, statement):
        settings = self.settings
        auth, params = (settings.clickhouse_user, settings.clickhouse_password), {"database": "thalweg"}
        response = httpx.post(
            settings.clickhouse_url, content=statement, auth=auth, params=params, timeout=60
        )
        assert response.is_success, response.text
        return response.text.strip()

    def query_view(self, api, name, columns="* EXCEPT workspace"):
        """Return the sorted rows of the view `name` for the workspace of `api`."""
        lines = self.run_sql(
            f"SELECT {columns} FROM {name} WHERE workspace = '{api.workspace}' FORMAT JSONCompactEachRow"
        )
        return [tuple(json.loads(line)) for line in sorted(lines.split("\n")) if line]

    def set_connector(self, api, connector, **rules):
        self.with_control_plane(lambda control: control.write(Connector(api.workspace, connector, **rules)))
        wait_until(lambda: (connector,) in self.query_view(api, "connector_rules", "connector"))

    def with_control_plane(self, operation):
        """Run the coroutine function `operation` with an open control plane, and return its result."""

        async def run_operation():
            async with open_control_plane(self.settings) as control:
                return await operation(control)

        with ThreadPoolExecutor(1) as pool:  # Playwright runs an event loop in the calling thread.
            return pool.submit(asyncio.run, run_operation()).result()

    def get_partition(self, api):
        async def read_partition(control):
            return control.state.workspaces[api.workspace].partition

        return self.with_control_plane(read_partition)

    def create_workspace(self, *, lenient=False):
        """Create a workspace and return a client for its administrator."""
        name = f"w{uuid.uuid4().hex[:12]}"

        async def write_records(control):
            await control.create_workspace(name, lenient=lenient)
            await control.write(Membership(name, "owner", "administrator"))
            return await control.issue_token(create_token("owner", name, ("read", "write"), 86_400))

        return self.create_client(self.with_control_plane(write_records), name)

    def create_member(
        self,
        workspace,
        role,
        *,
        scopes=("read", "write"),
        workspace_scoped=True,
        lifetime_seconds=3600,
        **token_defaults,
    ):
        """Return a client for a new user. If `role` is None, the user is not a member of `workspace`."""
        user = uuid.uuid4().hex

        async def write_records(control):
            await control.write(Membership(workspace, user, role))
            return await control.issue_token(
                create_token(
                    user, workspace if workspace_scoped else None, scopes, lifetime_seconds, **token_defaults
                )
            )

        return self.create_client(self.with_control_plane(write_records), workspace, user=user)

    def create_client(self, token, workspace=None, *, url=None, user=None):
        self._clients.append(Client(url or self.url, token, workspace, user))
        return self._clients[-1]
