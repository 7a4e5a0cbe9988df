"""Kafka and ClickHouse from their official images, for THALWEG_TEST_CONTAINERS=1."""

import os
import secrets
from contextlib import contextmanager

from tests.support.oldest_clickhouse import run_oldest_clickhouse
from tests.support.processes import find_free_port

KAFKA_IMAGE = "apache/kafka:4.4.0"
CLICKHOUSE_IMAGE = "clickhouse/clickhouse-server:26.12"


@contextmanager
def run_backing_services():
    """Yield the environment variables for external services, or `{}` to use the embedded ones."""
    if os.environ.get("THALWEG_TEST_OLDEST_CLICKHOUSE"):
        with run_oldest_clickhouse() as environ:
            yield environ
        return
    if not os.environ.get("THALWEG_TEST_CONTAINERS"):
        yield {}
        return

    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import HttpWaitStrategy, LogMessageWaitStrategy

    # The broker must advertise its host port, so the port is chosen before it starts.
    kafka_port, password = find_free_port(), secrets.token_hex(16)
    kafka = (
        DockerContainer(KAFKA_IMAGE)
        .with_bind_ports(9092, kafka_port)
        .with_envs(
            KAFKA_NODE_ID="1",
            KAFKA_PROCESS_ROLES="broker,controller",
            KAFKA_LISTENERS="PLAINTEXT://:9092,CONTROLLER://localhost:9093",
            KAFKA_ADVERTISED_LISTENERS=f"PLAINTEXT://127.0.0.1:{kafka_port}",
            KAFKA_CONTROLLER_LISTENER_NAMES="CONTROLLER",
            KAFKA_CONTROLLER_QUORUM_VOTERS="1@localhost:9093",
            KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR="1",
            KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS="0",
        )
        .waiting_for(LogMessageWaitStrategy("Kafka Server started"))
    )
    clickhouse = (
        DockerContainer(CLICKHOUSE_IMAGE)
        .with_exposed_ports(8123)
        .with_envs(
            CLICKHOUSE_USER="thalweg", CLICKHOUSE_PASSWORD=password, CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT="1"
        )
        .waiting_for(HttpWaitStrategy(8123, "/ping"))
    )
    with kafka, clickhouse:
        yield {
            "THALWEG_KAFKA_SERVERS": f"127.0.0.1:{kafka_port}",
            "THALWEG_CLICKHOUSE_URL": f"http://{clickhouse.get_container_host_ip()}:{clickhouse.get_exposed_port(8123)}",
            "THALWEG_CLICKHOUSE_USER": "thalweg",
            "THALWEG_CLICKHOUSE_PASSWORD": password,
        }
