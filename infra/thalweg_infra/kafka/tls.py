"""TLS contexts for Python's clients that accept the same certificates as librdkafka."""

import ssl
from pathlib import Path

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.settings import Settings


class _TlsContext(ssl.SSLContext):
    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        if isinstance(server_hostname, str):  # certificates omit the dot that ends an absolute DNS name
            server_hostname = server_hostname.removesuffix(".")
        return super().wrap_bio(incoming, outgoing, server_side, server_hostname, session)


def create_tls_context(ca_path: Path | None, variable: str) -> ssl.SSLContext:
    """Return a context that verifies the chain and the host name. Errors name `ca_path` as `variable`.

    `ssl.create_default_context` differs from librdkafka: VERIFY_X509_STRICT rejects a certificate without
    an Authority Key Identifier, and VERIFY_X509_PARTIAL_CHAIN accepts an intermediate CA as the root.
    """
    context = _TlsContext(ssl.PROTOCOL_TLS_CLIENT)
    # OpenSSL's default, which matches `broker*.example.com`. Python has no public setter for it.
    context._host_flags = 0  # type: ignore[attr-defined]
    try:
        if ca_path is None:
            context.load_default_certs()
        elif ca_path.is_dir():
            context.load_verify_locations(capath=ca_path)
        else:
            context.load_verify_locations(cafile=ca_path)
    except OSError as error:
        raise ConfigurationError(f"{variable} cannot be loaded: {error.strerror}.") from None
    return context


def create_broker_tls_context(settings: Settings) -> ssl.SSLContext:
    context = create_tls_context(settings.kafka_ca_file, "THALWEG_KAFKA_CA_FILE")
    if settings.kafka_cert_file:
        try:
            # With no password at all, OpenSSL would prompt for one on the terminal.
            password = settings.kafka_key_password or ""
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password)
        except OSError as error:
            raise ConfigurationError(
                "THALWEG_KAFKA_CERT_FILE cannot be loaded with THALWEG_KAFKA_KEY_FILE and "
                f"THALWEG_KAFKA_KEY_PASSWORD: {error.strerror}."
            ) from None
    return context
