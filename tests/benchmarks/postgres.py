"""Runs a PostgreSQL server for one peer on loopback. Requires the PostgreSQL binaries."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import find_free_port


class Postgres:
    def __init__(self, port):
        self.port = port
        self.cli_flags = ["-h", "127.0.0.1", "-p", str(port), "-U", "postgres"]

    def run_query(self, sql):
        return subprocess.check_output(["psql", *self.cli_flags, "-qAtc", sql], text=True).strip()

    def get_size_bytes(self):
        return int(self.run_query("SELECT pg_database_size('postgres')"))


@contextmanager
def run_postgres():
    bin_directory = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)
        port = find_free_port()
        options = (
            f"-p {port} -c listen_addresses=127.0.0.1 -k {directory} -c shared_buffers=2GB -c work_mem=32MB"
        )

        def run_program(program, *arguments):
            command = [bin_directory / program, "-D", "db", *arguments]
            subprocess.run(command, check=True, user=user, cwd=directory, stdout=subprocess.DEVNULL)

        run_program("initdb", "-A", "trust", "-U", "postgres")
        run_program("pg_ctl", "-o", options, "-l", "postgres.log", "start")
        try:
            yield Postgres(port)
        finally:
            run_program("pg_ctl", "-m", "immediate", "stop")
