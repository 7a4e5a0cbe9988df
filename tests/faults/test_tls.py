"""The whole pipeline against a broker that requires TLS and SASL, and a ClickHouse behind TLS."""

import json
import subprocess
import sys
from contextlib import contextmanager

import trustme

from tests.support.factories import make_run_event, to_original_event
from tests.support.kafka import PASSWORD, produce_records, run_tls_broker
from tests.support.processes import assert_command_failed, find_free_port
from tests.support.stack import Stack

_CLICKHOUSE_SCRIPT = f"""
import sys, uvicorn
from thalweg_local.clickhouse.engine import Engine
from thalweg_local.clickhouse.server import EmbeddedServer
server = EmbeddedServer(Engine("data"), "thalweg", "thalweg", "{PASSWORD}")
uvicorn.run(server, port=int(sys.argv[1]), ssl_certfile="server.pem", lifespan="off", log_level="critical")
"""


@contextmanager
def run_tls_clickhouse(directory, certificate):
    directory.mkdir()
    certificate.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    with subprocess.Popen(
        [sys.executable, "-c", _CLICKHOUSE_SCRIPT, str(port := find_free_port())], cwd=directory
    ) as server:
        try:
            yield port
        finally:
            server.kill()


def test_tls_and_sasl_settings_apply_to_every_client(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(trusted_ca_file := str(tmp_path / "ca.pem"))
    trustme.CA().cert_pem.write_to_path(untrusted_ca_file := str(tmp_path / "untrusted.pem"))
    certificate = authority.issue_cert("127.0.0.1")
    with (
        run_tls_broker(tmp_path / "kafka", certificate) as kafka_port,
        run_tls_clickhouse(tmp_path / "clickhouse", certificate) as clickhouse_port,
        Stack(
            tmp_path,
            THALWEG_KAFKA_SERVERS=f"127.0.0.1:{kafka_port}",
            THALWEG_KAFKA_TLS="true",
            THALWEG_KAFKA_CA_FILE=trusted_ca_file,
            THALWEG_KAFKA_SASL_MECHANISM="SCRAM-SHA-512",
            THALWEG_KAFKA_USERNAME="thalweg",
            THALWEG_KAFKA_PASSWORD=PASSWORD,
            THALWEG_CLICKHOUSE_URL=f"https://127.0.0.1:{clickhouse_port}",
            THALWEG_CLICKHOUSE_CA_FILE=trusted_ca_file,
            THALWEG_CLICKHOUSE_USER="thalweg",
            THALWEG_CLICKHOUSE_PASSWORD=PASSWORD,
        ) as stack,
    ):
        api, posted, produced = stack.create_workspace(), make_run_event(), make_run_event()
        stack.run_cli("topic", "bind", "lineage", "--workspace", api.workspace)
        with api.subscribe() as subscription:
            status = api.deliver(posted)
            produce_records(stack.settings, "lineage", [json.dumps(produced)])
            assert [to_original_event(event) for event in subscription.read_events(2)] == [posted, produced]
        assert api.get(f"/api/v1/deliveries/{status['delivery_id']}/raw").json() == posted
        assert stack.run_cli("sql", "SELECT count() FROM runs").stdout.split()[-1] == "2"

        for command, overrides, cause in (
            (["workspace", "list"], {"THALWEG_KAFKA_PASSWORD": "wrong"}, "user name or password"),
            (["workspace", "list"], {"THALWEG_KAFKA_CA_FILE": untrusted_ca_file}, "certificate"),
            (["sql", "SELECT 1"], {"THALWEG_CLICKHOUSE_CA_FILE": untrusted_ca_file}, "certificate"),
        ):
            assert_command_failed(stack.run_cli(*command, check=False, **overrides), cause)
        assert PASSWORD not in stack.up.output
