"""Runs Marquez on loopback. Requires Java 25."""

import json
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pooch

from tests.benchmarks.load_generator import build_request, send_closed_loop
from tests.benchmarks.postgres import run_postgres
from tests.support.api_client import SINGLE_EVENT_PATH
from tests.support.processes import create_clean_environ, find_free_port
from tests.support.waiting import wait_until
from thalweg_infra.settings import Settings

NAME = "Marquez"
_JAR = "io/github/marquezproject/marquez-api/0.50.0/marquez-api-0.50.0.jar"
_SHA256 = "56bbac585c3eb9d3409ef2026383233af81eebf6633a20597789292b40924343"


class Marquez:
    def __init__(self, port, database):
        self.port, self.database = port, database

    def ingest_events(self, events, seconds, connections=8):
        """Return `(stored count, events/s)`. Marquez responds 201 once an event is in its graph."""
        started, requests = (
            time.monotonic(),
            (build_request("POST", SINGLE_EVENT_PATH, "none", event) for event in events),
        )
        stored_count = send_closed_loop(self.port, connections, lambda: next(requests, None), seconds)[201]
        rate = stored_count / (time.monotonic() - started)
        self.database.run_query("ANALYZE")
        return stored_count, rate


@contextmanager
def run_marquez():
    settings = Settings.load(create_clean_environ())
    jar = pooch.retrieve(
        f"{settings.maven_mirror}/{_JAR}", _SHA256, Path(_JAR).name, settings.cache_dir / "peers"
    )
    port, admin_port = find_free_port(), find_free_port()
    with tempfile.TemporaryDirectory() as directory, run_postgres() as database:
        config = {
            "server": {
                "applicationConnectors": [{"type": "http", "port": port, "bindHost": "127.0.0.1"}],
                "adminConnectors": [{"type": "http", "port": admin_port, "bindHost": "127.0.0.1"}],
                "requestLog": {"appenders": []},
            },
            "logging": {"level": "ERROR"},
            "db": {
                "driverClass": "org.postgresql.Driver",
                "url": f"jdbc:postgresql://127.0.0.1:{database.port}/postgres",
                "user": "postgres",
                "password": "unused",
            },
            "migrateOnStartup": True,
        }
        (config_file := Path(directory) / "marquez.yml").write_text(json.dumps(config))
        command = ["java", "-jar", jar, "server", config_file]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: _is_responding(admin_port), 120)
                yield Marquez(port, database)
            finally:
                server.kill()


def _is_responding(admin_port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{admin_port}/ping").is_success
