"""An external Kafka producer, and brokers with custom configuration."""

import subprocess
import uuid
from contextlib import contextmanager

from confluent_kafka import Producer
from cryptography.hazmat.primitives import serialization

from tests.support.processes import create_clean_environ, find_free_port
from thalweg_infra.kafka.config import get_connection_properties
from thalweg_infra.settings import Settings
from thalweg_local.kafka import broker
from thalweg_local.kafka.jars import download_kafka_jars

PASSWORD = "only-for-tests"


def produce_records(settings, topic, values, **config):
    errors = []
    producer = Producer(get_connection_properties(settings) | {"compression.type": "lz4"} | config)
    for index, value in enumerate(values):
        producer.produce(topic, value, "one key", on_delivery=lambda error, _: error and errors.append(error))
        while index % 1_000 == 0 and len(producer) > 20_000:
            producer.poll(0.01)
    assert (producer.flush(120), errors) == (0, [])


def build_broker_command(directory, port, controller_port, cluster_id, overrides, *format_flags):
    """Prepare the embedded broker in `directory` with property `overrides`, and return its command."""
    directory.mkdir(parents=True, exist_ok=True)
    properties = broker.render_server_properties(port, controller_port, PASSWORD)
    properties += "".join(f"\n{name}={value}" for name, value in overrides.items())
    jars = download_kafka_jars(Settings.load(create_clean_environ()))
    return broker.prepare_broker(directory, jars, properties, cluster_id, *format_flags)


@contextmanager
def run_tls_broker(directory, certificate):
    """Run a broker and yield the port of its listener that requires TLS and SCRAM as the user `thalweg`."""
    directory.mkdir()
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (directory / "server.pem").write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
    client_port, controller_port, port = find_free_port(), find_free_port(), find_free_port()
    listeners = f"CLIENT://127.0.0.1:{client_port},SECURE://127.0.0.1:{port}"
    overrides = {
        "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller_port}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": "CLIENT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,SECURE:SASL_SSL",
        "listener.name.secure.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.secure.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "server.pem",
    }
    scram = f"--add-scram=SCRAM-SHA-512=[name=thalweg,password={PASSWORD}]"
    command = build_broker_command(directory, client_port, controller_port, uuid.uuid4(), overrides, scram)
    with (
        (directory / "kafka.log").open("w") as log,
        subprocess.Popen(command, cwd=directory, stdout=log, stderr=log) as process,
    ):
        try:
            yield port
        finally:
            process.kill()
