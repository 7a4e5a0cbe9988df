"""Runs data-rentgen on loopback, with a dedicated Kafka broker."""

import json
import random
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from confluent_kafka import Producer

from tests.benchmarks.postgres import run_postgres
from tests.benchmarks.workloads import WarehouseWorkload, generate_run_id, render_event
from tests.support.environments import create_environment
from tests.support.kafka import build_broker_command
from tests.support.processes import find_free_port
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.settings import Settings

NAME = "data-rentgen"
_REQUIREMENT = "data-rentgen[consumer,postgres,server,http2kafka]==0.7.2"
_PYTHON = "3.14"  # its pinned pydantic has no wheel for a later Python
_TOPIC = "input.runs"
_PARTITIONS = range(2)
_PLAINTEXT_BROKER_CONFIG = {
    "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
    "log.flush.interval.messages": 2**62,
    "message.max.bytes": 10_000_000,
    "auto.create.topics.enable": "true",
}


class Rentgen:
    def __init__(self, database, servers, consumers):
        self.database = database
        self._producer = Producer(
            {
                "bootstrap.servers": servers,
                "compression.type": "lz4",
                "log_level": 0,
                "queue.buffering.max.messages": 0,
            }
        )
        self._consumers = [psutil.Process(consumer.pid) for consumer in consumers]
        self._template = WarehouseWorkload(jobs=1).templates[0]

    def ingest_events(self, events):
        """Return events/s from a prefilled topic, or None if the last run of a partition is never stored."""
        last_runs = [generate_run_id(random.Random(), time.time()) for _ in _PARTITIONS]
        for consumer in self._consumers:
            consumer.suspend()
        for index, event in enumerate(events):
            self._producer.produce(_TOPIC, event, partition=index // 2 % 2)  # a run's two events together
        for partition, run in enumerate(last_runs):
            last_event = render_event(self._template, b"COMPLETE", run, time.time())
            self._producer.produce(_TOPIC, last_event, partition=partition)
        assert self._producer.flush(60) == 0
        started = time.monotonic()
        for consumer in self._consumers:
            consumer.resume()
        completion_sql = "SELECT count(*) FROM run WHERE id IN ('{}', '{}')".format(
            *map(bytes.decode, last_runs)
        )
        busy_at, cpu_seconds = started, 0
        while time.sleep(0.3) or self.database.run_query(completion_sql) != "2":
            if (
                current_cpu_seconds := sum(sum(c.cpu_times()[:2]) for c in self._consumers)
            ) > cpu_seconds + 1:
                busy_at, cpu_seconds = time.monotonic(), current_cpu_seconds
            elif time.monotonic() > busy_at + 15:
                return None
        rate = len(events) / (time.monotonic() - started)
        self.database.run_query("ANALYZE")
        return rate

    def count_runs(self):
        return int(self.database.run_query("SELECT count(*) FROM run"))


@contextmanager
def run_rentgen():
    python, port = create_environment(_REQUIREMENT, python=_PYTHON) / "bin" / "python", find_free_port()
    with ExitStack() as exit_stack:
        directory = Path(exit_stack.enter_context(tempfile.TemporaryDirectory()))
        database, log = (
            exit_stack.enter_context(run_postgres()),
            exit_stack.enter_context((directory / "output").open("w")),
        )

        def start_process(*command):
            process = exit_stack.enter_context(
                subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
            )
            exit_stack.callback(process.kill)
            return process

        start_process(
            *build_broker_command(directory, port, find_free_port(), uuid.uuid4(), _PLAINTEXT_BROKER_CONFIG)
        )
        config = {
            "database": {"url": f"postgresql+asyncpg://postgres:unused@127.0.0.1:{database.port}/postgres"},
            "kafka": {"bootstrap_servers": [servers := f"127.0.0.1:{port}"]},
            # The session timeout must exceed the suspension during which the topic is filled.
            "consumer": {
                "auto_offset_reset": "earliest",
                "session_timeout_ms": 60_000,
            },
        }
        (directory / "config.yml").write_text(json.dumps(config))
        for step in (["db.migrations", "upgrade", "head"], ["db.scripts.create_partitions"]):
            succeeded = start_process(python, "-m", f"data_rentgen.{step[0]}", *step[1:]).wait() == 0
            assert succeeded, (directory / "output").read_text()[-3_000:]
        KafkaAdmin(Settings(kafka_servers=servers)).create_topic(_TOPIC, len(_PARTITIONS), 1, {})
        consumer = python, "-m", "data_rentgen.consumer", "--host", "127.0.0.1", "--port"
        consumers = [start_process(*consumer, str(find_free_port())) for _ in _PARTITIONS]
        time.sleep(10)  # startup allowance: the consumers do not report that they have joined
        assert all(process.poll() is None for process in consumers), (directory / "output").read_text()[
            -3_000:
        ]
        yield Rentgen(database, servers, consumers)
