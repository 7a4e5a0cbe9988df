"""The TLS context of the Faust client accepts and rejects the same certificates as librdkafka."""

import hashlib
import socket
import ssl
from contextlib import suppress

import pytest
from confluent_kafka import Producer
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.certificates import LOOPBACK_ADDRESS, issue_certificate
from thalweg_infra.kafka.config import get_client_config
from thalweg_infra.kafka.tls import create_broker_tls_context
from thalweg_infra.settings import Settings

ROOT = issue_certificate("root", is_ca=True)
INTERMEDIATE = issue_certificate("intermediate", ROOT, is_ca=True)
SELF_SIGNED = issue_certificate("broker", names=[LOOPBACK_ADDRESS])


def issue_leaf(issuer=ROOT, **options):
    return issue_certificate("broker", issuer, **{"names": [LOOPBACK_ADDRESS]} | options)


# The broker's chain, the trusted certificates, and whether the chain is accepted.
CASES = {
    "no key identifiers": ([issue_leaf()], [ROOT], True),
    "intermediate sent": ([issue_leaf(INTERMEDIATE), INTERMEDIATE], [ROOT], True),
    "intermediate in the CA file": ([issue_leaf(INTERMEDIATE)], [INTERMEDIATE, ROOT], True),
    "self-signed": ([SELF_SIGNED], [SELF_SIGNED], True),
    "intermediate missing": ([issue_leaf(INTERMEDIATE)], [ROOT], False),
    "root missing": ([issue_leaf(INTERMEDIATE), INTERMEDIATE], [INTERMEDIATE], False),
    "another root": ([issue_leaf()], [issue_certificate("root", is_ca=True)], False),
    "another host": ([issue_leaf(names=[x509.DNSName("broker.test")])], [ROOT], False),
    "address as common name": ([issue_certificate("127.0.0.1", ROOT)], [ROOT], False),
    "expired": ([issue_leaf(valid_days=-1)], [ROOT], False),
    "1024-bit key": ([issue_leaf(key=rsa.generate_private_key(65_537, 1_024))], [ROOT], False),
}


def create_server_context(directory, chain):
    (file := directory / "server.pem").write_bytes(
        chain[0].export_key() + b"".join(certificate.pem for certificate in chain)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.load_cert_chain(file)
    return context


def is_accepted_by_librdkafka(server_context, settings):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with (
            Producer(get_client_config(settings.replace(kafka_servers=address))),
            listener.accept()[0] as connection,
        ):
            connection.settimeout(20)
            with suppress(ssl.SSLError, ConnectionError), server_context.wrap_socket(connection, True) as tls:
                return bool(tls.recv(1))  # a client that accepts the certificate sends a request
    return False


def is_accepted_by_python(server_context, settings, host="127.0.0.1"):
    """Perform the handshake in memory, through `wrap_bio` as asyncio does."""
    to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = create_broker_tls_context(settings).wrap_bio(to_client, to_server, server_hostname=host)
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    while True:
        try:
            client.do_handshake()
        except ssl.SSLWantReadError:
            with suppress(ssl.SSLWantReadError):
                server.do_handshake()
        except ssl.SSLCertVerificationError:
            return False
        else:
            return True


@pytest.mark.parametrize("case", CASES)
def test_both_clients_agree_on_certificate(tmp_path, case):
    chain, trusted, expected = CASES[case]
    (ca_file := tmp_path / "ca.pem").write_bytes(b"".join(certificate.pem for certificate in trusted))
    arguments = create_server_context(tmp_path, chain), Settings(kafka_tls=True, kafka_ca_file=ca_file)

    assert (is_accepted_by_librdkafka(*arguments), is_accepted_by_python(*arguments)) == (expected, expected)


def test_both_clients_accept_ca_directory(tmp_path):
    (ca_directory := tmp_path / "trusted").mkdir()
    # OpenSSL looks a certificate up by a hash of its subject, encoded without the outer SEQUENCE header.
    digest = hashlib.sha1(ROOT.x509.subject.public_bytes()[2:]).digest()
    (ca_directory / f"{digest[3::-1].hex()}.0").write_bytes(ROOT.pem)
    settings = Settings(kafka_tls=True, kafka_ca_file=ca_directory)
    server_context = create_server_context(tmp_path, [issue_leaf()])

    assert is_accepted_by_librdkafka(server_context, settings)
    assert is_accepted_by_python(server_context, settings)


@pytest.mark.parametrize(
    ("name", "host", "expected"),
    [
        ("broker.kafka.test", "broker.kafka.test.", True),
        ("broker*.kafka.test", "broker-1.kafka.test", True),
        ("broker*.kafka.test", "other.kafka.test", False),
        ("*.kafka.test", "a.b.kafka.test", False),
    ],
)
def test_host_name_is_matched_by_openssl_default_rules(tmp_path, name, host, expected):
    (ca_file := tmp_path / "ca.pem").write_bytes(ROOT.pem)
    server_context = create_server_context(tmp_path, [issue_leaf(names=[x509.DNSName(name)])])

    assert is_accepted_by_python(server_context, Settings(kafka_ca_file=ca_file), host) == expected
