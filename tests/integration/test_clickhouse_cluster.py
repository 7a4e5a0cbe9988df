"""Validation of THALWEG_CLICKHOUSE_CLUSTER, against embedded servers that declare clusters."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support.processes import create_clean_environ
from thalweg_infra.processes.ports import get_port, reserve_port

PASSWORD = "only-for-tests"


def render_cluster_config(name, *replica_counts):
    replica = "<replica><host>127.0.0.1</host><port>1</port></replica>"
    return (
        f"<{name}>" + "".join(f"<shard>{replica * count}</shard>" for count in replica_counts) + f"</{name}>"
    )


@contextmanager
def run_server(directory, macros):
    directory.mkdir()
    clusters = render_cluster_config("sharded", 1, 1) + render_cluster_config("pair", 2)
    (directory / "config.xml").write_text(
        f"<clickhouse><remote_servers>{clusters}</remote_servers><macros>{macros}</macros></clickhouse>"
    )
    environ = create_clean_environ(THALWEG_CLICKHOUSE_PASSWORD=PASSWORD)
    with reserve_port(None, "--clickhouse-port") as listener:
        command = [sys.executable, "-m", "thalweg_local.clickhouse.server", str(listener.fileno())]
        with subprocess.Popen(command, cwd=directory, env=environ, pass_fds=[listener.fileno()]) as server:
            try:
                yield f"http://127.0.0.1:{get_port(listener)}"
            finally:
                server.kill()


def test_migrate_reports_invalid_cluster_configuration(stack, tmp_path):
    def run_migrate(url, cluster):
        environ = {"URL": url, "PASSWORD": PASSWORD, "CLUSTER": cluster}
        environ = {f"THALWEG_CLICKHOUSE_{name}": value for name, value in environ.items()}
        return stack.run_cli("migrate", check=False, **environ).stderr

    with run_server(tmp_path / "incomplete", "<shard>1</shard>") as url:
        assert "has no cluster missing" in run_migrate(url, "missing")
        assert "has 2 shards" in run_migrate(url, "sharded")
        assert "macros on every ClickHouse server: replica." in run_migrate(url, "pair")
    with run_server(tmp_path / "complete", "<shard>1</shard><replica>a</replica>") as url:
        assert "has 2 replicas, so a quorum is both" in run_migrate(url, "pair")
