"""The child processes of the embedded Kafka and ClickHouse, and the settings that connect to them."""

import asyncio
import socket
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.processes.ports import LOOPBACK, get_port, reserve_port
from thalweg_infra.processes.supervisor import ChildProcess, Supervisor
from thalweg_infra.retry import retry_until_available
from thalweg_infra.settings import Settings
from thalweg_local.data_directory import (
    create_private_directory,
    load_or_generate_secret,
    lock_data_directory,
)
from thalweg_local.kafka import broker
from thalweg_local.kafka.jars import download_kafka_jars


def configure_local_kafka(settings: Settings, listener: socket.socket) -> Settings:
    return settings.replace(
        kafka_servers=f"{LOOPBACK}:{get_port(listener)}",
        kafka_tls=False,
        kafka_cert_file=None,
        kafka_key_file=None,
        kafka_sasl_mechanism="PLAIN",
        kafka_username=broker.SASL_USER,
        kafka_password=load_or_generate_secret(settings.data_dir, "kafka"),
    )


def configure_local_clickhouse(settings: Settings, listener: socket.socket) -> Settings:
    return settings.replace(
        clickhouse_url=f"http://{LOOPBACK}:{get_port(listener)}",
        clickhouse_user="default",
        clickhouse_password=load_or_generate_secret(settings.data_dir, "clickhouse"),
    )


def configure_signing_keys(settings: Settings) -> Settings:
    if settings.secret is not None or settings.secret_file is not None:
        return settings
    load_or_generate_secret(settings.data_dir, "tokens")
    return settings.replace(secret_file=settings.data_dir / "secrets" / "tokens")


@contextmanager
def run_standalone_kafka(settings: Settings) -> Iterator[Settings]:
    """Lock the data directory and run its Kafka, for a command that runs without `thalweg up`.

    Blocks until the broker responds, and yields the settings that connect to it.
    """
    with lock_data_directory(settings.data_dir) as lock:
        listener = reserve_port(None, "--kafka-port")
        settings = configure_signing_keys(configure_local_kafka(settings, listener))
        child, supervisor = create_kafka_process(settings, listener), Supervisor(lock.fileno())

        async def start_kafka() -> None:
            async with asyncio.TaskGroup() as tasks:
                supervision, kafka_admin = (
                    tasks.create_task(supervisor.supervise(child)),
                    KafkaAdmin(settings),
                )
                await retry_until_available(
                    "reach Kafka", lambda: asyncio.to_thread(kafka_admin.fetch_metadata)
                )
                supervision.cancel()

        try:
            asyncio.run(start_kafka())
            yield settings
        finally:
            asyncio.run(supervisor.stop())


def create_kafka_process(settings: Settings, listener: socket.socket) -> ChildProcess:
    """Blocks to download the jars on first use. Closes `listener`, which the JVM cannot inherit."""
    directory = create_private_directory(settings.data_dir, "kafka")
    with listener, reserve_port(None, "--kafka-port") as controller:
        password = settings.kafka_password or ""
        properties = broker.render_server_properties(get_port(listener), get_port(controller), password)
        command = broker.prepare_broker(directory, download_kafka_jars(settings), properties, uuid.uuid4())
    # glibc keeps freed memory in an arena for each thread.
    environ = {"MALLOC_ARENA_MAX": "2"}
    return ChildProcess("Kafka", command, directory, environ, (), directory / "kafka.log", is_dependency=True)


def create_clickhouse_process(settings: Settings, listener: socket.socket) -> ChildProcess:
    directory = create_private_directory(settings.data_dir, "clickhouse")
    command = [sys.executable, "-m", "thalweg_local.clickhouse.server", str(listener.fileno())]
    environ = settings.as_environ() | {"TZ": "UTC"}
    log_file = directory / "clickhouse.log"
    return ChildProcess(
        "ClickHouse", command, directory, environ, [listener.fileno()], log_file, is_dependency=True
    )
