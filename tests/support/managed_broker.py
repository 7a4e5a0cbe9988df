"""A broker with ACLs, a topic policy, and listeners for client certificates and for OAuth."""

import os
import subprocess
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.support.certificates import LOOPBACK_ADDRESS, issue_certificate
from tests.support.kafka import PASSWORD, build_broker_command
from tests.support.oauth import AUDIENCE, CLIENT_SECRET, ISSUER, serve_tokens
from tests.support.processes import find_free_port
from tests.support.waiting import wait_until
from thalweg_infra.kafka.config import get_client_config
from thalweg_infra.settings import Settings

KEY_PASSWORD = "key-password-for-tests"


class ManagedBroker:
    """The broker certificate has no Authority Key Identifier. The `superuser` settings bypass the ACLs."""

    def __init__(self, directory):
        self.directory = directory
        self.ports = {name: find_free_port() for name in ("CLIENT", "MTLS", "OAUTH", "CONTROLLER")}
        self.authority = issue_certificate("cluster-ca", is_ca=True)
        certificate = issue_certificate("broker", self.authority, names=[LOOPBACK_ADDRESS])
        (directory / "ca.pem").write_bytes(self.authority.pem)
        (directory / "server.pem").write_bytes(certificate.export_key() + certificate.pem)
        self.superuser = Settings(
            kafka_servers=f"127.0.0.1:{self.ports['CLIENT']}",
            kafka_username="thalweg",
            kafka_password=PASSWORD,
        )
        self.admin = AdminClient(get_client_config(self.superuser))
        self.token_endpoint = None

    def create_certificate_environ(self, principal):
        certificate = issue_certificate(principal, self.authority)
        certificate_file, key_file = self.directory / f"{principal}.crt", self.directory / f"{principal}.key"
        certificate_file.write_bytes(certificate.pem)
        key_file.write_bytes(certificate.export_key(KEY_PASSWORD))
        return self._get_environ("MTLS", principal) | {
            "THALWEG_KAFKA_CERT_FILE": str(certificate_file),
            "THALWEG_KAFKA_KEY_FILE": str(key_file),
            "THALWEG_KAFKA_KEY_PASSWORD": KEY_PASSWORD,
        }

    def get_oauth_environ(self, principal):
        return self._get_environ("OAUTH", principal) | {
            "THALWEG_KAFKA_SASL_MECHANISM": "OAUTHBEARER",
            "THALWEG_KAFKA_OAUTH_TOKEN_URL": self.token_endpoint.url,
            "THALWEG_KAFKA_OAUTH_CA_FILE": str(self.directory / "ca.pem"),
            "THALWEG_KAFKA_OAUTH_CLIENT_ID": principal,
            "THALWEG_KAFKA_OAUTH_CLIENT_SECRET": CLIENT_SECRET,
            "THALWEG_KAFKA_OAUTH_SCOPE": AUDIENCE,
            "THALWEG_KAFKA_OAUTH_EXTENSIONS": "logicalCluster=lkc-1,identityPoolId=pool-1",
        }

    def grant_acls(self, principal, acls):
        """Create `acls` and wait until they apply. Each is `(resource_type, pattern, name, operation)`."""
        user, allow = f"User:{principal}", AclPermissionType.ALLOW
        bindings = [
            AclBinding(
                resource_type, name, pattern, user, "*", operation.replace("Configs", "_Configs"), allow
            )
            for resource_type, pattern, name, operation in acls
        ]
        for future in self.admin.create_acls(bindings).values():
            future.result()
        query = AclBindingFilter(
            ResourceType.ANY, None, ResourcePatternType.ANY, user, None, AclOperation.ANY, allow
        )
        wait_until(lambda: set(self.admin.describe_acls(query).result()) >= set(bindings))

    def is_ready(self):
        with suppress(KafkaException):
            return bool(self.admin.list_topics(timeout=1).brokers)

    def get_properties(self):
        listeners = [f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()]
        oauth = "listener.name.oauth"
        return {
            "listeners": ",".join(listeners),
            "advertised.listeners": ",".join(listeners[:-1]),
            "listener.security.protocol.map": (
                "CLIENT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,MTLS:SSL,OAUTH:SASL_SSL"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "ca.pem",
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "listener.name.mtls.ssl.client.auth": "required",
            f"{oauth}.sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{oauth}.oauthbearer.sasl.jaas.config": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
            ),
            f"{oauth}.oauthbearer.sasl.server.callback.handler.class": "ManagedBrokerPlugins$TokenValidator",
            # Any positive value makes the broker close a connection whose token has expired.
            f"{oauth}.oauthbearer.connections.max.reauth.ms": 3_600_000,
            "sasl.oauthbearer.jwks.endpoint.url": (self.directory / "jwks.json").as_uri(),
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.clock.skew.seconds": 0,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:thalweg",
            "create.topic.policy.class.name": "ManagedBrokerPlugins$TopicPolicy",
        }

    def _get_environ(self, listener, principal):
        return {
            "THALWEG_KAFKA_SERVERS": f"127.0.0.1:{self.ports[listener]}",
            "THALWEG_KAFKA_TLS": "true",
            "THALWEG_KAFKA_CA_FILE": str(self.directory / "ca.pem"),
            "THALWEG_KAFKA_PREFIX": principal,
            "THALWEG_KAFKA_PARTITIONS": "1",
        }


@contextmanager
def run_managed_broker(directory):
    """Yield a running `ManagedBroker`. Requires `javac` to compile the broker's plugins."""
    broker = ManagedBroker(directory)
    ports, jwks_file = broker.ports, directory / "jwks.json"
    command = build_broker_command(directory, ports["CLIENT"], ports["CONTROLLER"], uuid.uuid4(), {})
    # Appended after the storage is formatted, because formatting would try to load the plugins.
    with (directory / "server.properties").open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in broker.get_properties().items())
    classpath_index = command.index("-cp") + 1
    source = Path(__file__).with_name("ManagedBrokerPlugins.java")
    subprocess.run(
        ["javac", "--release", "25", "-cp", command[classpath_index], "-d", directory / "plugins", source],
        check=True,
    )
    command[classpath_index] += f"{os.pathsep}plugins"
    command.insert(1, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={jwks_file.as_uri()}")
    log_file = directory / "kafka.log"
    with serve_tokens(directory / "server.pem") as broker.token_endpoint, log_file.open("w") as log:
        jwks_file.write_text(broker.token_endpoint.export_jwks())
        with subprocess.Popen(command, cwd=directory, stdout=log, stderr=log) as process:
            try:
                wait_until(lambda: process.poll() is not None or broker.is_ready(), 90)
                assert process.poll() is None, log_file.read_text()
                yield broker
            finally:
                process.kill()
