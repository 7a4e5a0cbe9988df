"""Three brokers with replication, ClickHouse, and two processes of each role, all on loopback."""

import asyncio
import os
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from confluent_kafka.admin import AdminClient

from tests.support.kafka import PASSWORD, build_broker_command
from tests.support.processes import THALWEG_COMMAND, create_clean_environ, find_free_port
from tests.support.waiting import wait_until
from thalweg_infra.auth.tokens import create_token
from thalweg_infra.control_plane.client import open_control_plane
from thalweg_infra.kafka.config import get_client_config
from thalweg_infra.processes.ports import get_port, reserve_port
from thalweg_infra.retry import retry_until_available
from thalweg_infra.settings import Settings
from thalweg_schemas.records.control import Membership

ROLES = ("ingest", "projector", "read")
_FATAL_EXIT_CODES = (os.EX_CONFIG, -signal.SIGABRT, -signal.SIGSEGV)


class ManagedProcess:
    def __init__(self, directory, command, environ=None, url=None, descriptors=()):
        directory.mkdir(exist_ok=True)
        self.directory, self.url, self.popen = directory, url, None
        self._popen_options = {
            "args": command,
            "env": create_clean_environ(**environ or {}),
            "pass_fds": descriptors,
        }

    def start(self):
        """Start the process unless it is running."""
        if self.popen is None or self.popen.poll() is not None:
            with (self.directory / "output.log").open("a") as log:
                self.popen = subprocess.Popen(
                    **self._popen_options, cwd=self.directory, stdout=log, stderr=log
                )

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", timeout=5, verify=False).is_success


class Deployment:
    def __init__(self, directory):
        ports, controller_ports = ([find_free_port() for _ in range(3)] for _ in range(2))
        self._listener = reserve_port(None, "--clickhouse-port")
        self.settings = Settings(
            data_dir=directory,
            secret=PASSWORD * 3,
            kafka_servers=",".join(f"127.0.0.1:{port}" for port in ports),
            kafka_username="thalweg",
            kafka_password=PASSWORD,
            kafka_partitions=2,
            workers=1,
            kafka_replication=3,
            clickhouse_url=f"http://127.0.0.1:{get_port(self._listener)}",
            clickhouse_password=PASSWORD,
            log_level="warning",
        )
        cluster_id = uuid.uuid4()
        replication_properties = {
            "controller.quorum.voters": ",".join(
                f"{node_id}@127.0.0.1:{port}" for node_id, port in enumerate(controller_ports)
            ),
            "offsets.topic.replication.factor": 3,
            "min.insync.replicas": 2,
            "log.flush.interval.messages": 2**62,  # As in production, replication replaces fsync.
            "broker.session.timeout.ms": 4_000,
        }

        def create_broker(node_id):
            broker_directory = directory / f"broker-{node_id}"
            return ManagedProcess(
                broker_directory,
                build_broker_command(
                    broker_directory,
                    ports[node_id],
                    controller_ports[node_id],
                    cluster_id,
                    replication_properties | {"node.id": node_id},
                ),
            )

        with ThreadPoolExecutor(3) as pool:
            self.groups = {"broker": list(pool.map(create_broker, range(3)))}
        descriptor = self._listener.fileno()
        command = [sys.executable, "-m", "thalweg_local.clickhouse.server", str(descriptor)]
        environ = self.settings.as_environ()
        self.groups["clickhouse"] = [
            ManagedProcess(directory / "clickhouse", command, environ, descriptors=[descriptor])
        ]
        self.groups |= {
            role: [self._create_role_process(role, index) for index in range(2)] for role in ROLES
        }
        self.admin = AdminClient(get_client_config(self.settings))

    def __enter__(self):
        try:
            for process in (*self.groups["broker"], *self.groups["clickhouse"]):
                process.start()
            wait_until(self.is_in_sync, 120)
            self.start_exited_processes()
            wait_until(
                lambda: all(process.is_ready() for role in ROLES for process in self.groups[role]), 120
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.list_processes():
            if process.popen:
                process.kill()
        self._listener.close()

    def list_processes(self):
        return [process for group in self.groups.values() for process in group]

    def start_exited_processes(self):
        """Restart processes, like an orchestrator. Fail if one exited with a `_FATAL_EXIT_CODES` code."""
        for process in self.list_processes():
            assert process.popen is None or process.popen.poll() not in _FATAL_EXIT_CODES, (
                process.directory / "output.log"
            ).read_text()[-999:]
            process.start()

    def is_in_sync(self):
        with suppress(Exception):
            metadata = self.admin.list_topics(timeout=2)
            partitions = [
                partition for topic in metadata.topics.values() for partition in topic.partitions.values()
            ]
            return len(metadata.brokers) == 3 and all(len(partition.isrs) == 3 for partition in partitions)

    def get_urls(self, role):
        return [process.url for process in self.groups[role]]

    def create_workspace(self, name):
        """Create the workspace `name` and return `(workspace, administrator_token)`."""

        async def write_records():
            async with open_control_plane(self.settings) as control:
                await control.create_workspace(name)
                await control.write(Membership(name, "owner", "administrator"))
                token = await control.issue_token(create_token("owner", name, ("read", "write"), 86_400))
                return control.state.workspaces[name], token

        return asyncio.run(asyncio.wait_for(retry_until_available("create a workspace", write_records), 120))

    def count_view_events(self, workspace):
        query = f"SELECT count() FROM thalweg.events WHERE workspace = '{workspace}'"
        return int(
            httpx.post(
                self.settings.clickhouse_url, content=query, auth=("default", PASSWORD), timeout=120
            ).text
        )

    def _create_role_process(self, role, index):
        name = f"{role}-{index}"
        # One projector has static group membership, which survives a restart. The other does not.
        instance = name if index else None
        settings = self.settings.replace(
            data_dir=self.settings.data_dir / name, port=find_free_port(), projector_instance=instance
        )
        return ManagedProcess(
            settings.data_dir, [*THALWEG_COMMAND, "serve", role], settings.as_environ(), settings.url
        )
