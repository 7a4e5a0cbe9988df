"""X.509 certificates with only the requested extensions, and no key identifiers."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

LOOPBACK_ADDRESS = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


@dataclass
class Certificate:
    x509: x509.Certificate
    key: object

    @property
    def pem(self):
        return self.x509.public_bytes(serialization.Encoding.PEM)

    def export_key(self, password=None):
        encryption = (
            serialization.BestAvailableEncryption(password.encode())
            if password
            else serialization.NoEncryption()
        )
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
        )


def issue_certificate(common_name, issuer=None, *, names=(), is_ca=False, valid_days=1, key=None):
    """Return a certificate that is self-signed if `issuer` is None."""
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.x509.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))
        .not_valid_after(now + timedelta(days=valid_days))
    )
    if is_ca:
        builder = builder.add_extension(x509.BasicConstraints(True, None), critical=False)
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return Certificate(builder.sign(issuer.key if issuer else key, hashes.SHA256()), key)
