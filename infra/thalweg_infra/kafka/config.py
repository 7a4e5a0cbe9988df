"""librdkafka configuration, derived from the settings."""

import logging
from typing import Any

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.settings import Settings

# librdkafka reports every failed connection attempt. Callers report the outage, once.
_client_log = logging.getLogger("thalweg_infra.kafka.librdkafka")
_client_log.setLevel(logging.CRITICAL)


def get_connection_properties(settings: Settings) -> dict[str, str]:
    """Return the address and authentication properties, as librdkafka and kcat name them."""
    sasl_properties = _get_sasl_properties(settings)
    protocol = "SSL" if settings.kafka_tls else "PLAINTEXT"
    properties = {
        "bootstrap.servers": settings.require("kafka_servers"),
        **_get_tls_properties(settings),
        "security.protocol": f"SASL_{protocol}" if sasl_properties else protocol,
        **sasl_properties,
    }
    return {name: str(value) for name, value in properties.items() if value is not None}


def _get_tls_properties(settings: Settings) -> dict[str, object]:
    if settings.kafka_key_file and not settings.kafka_cert_file:
        raise ConfigurationError("THALWEG_KAFKA_KEY_FILE requires THALWEG_KAFKA_CERT_FILE.")
    if settings.kafka_cert_file and not settings.kafka_tls:
        raise ConfigurationError("THALWEG_KAFKA_CERT_FILE requires THALWEG_KAFKA_TLS=true.")
    return {
        "ssl.ca.location": settings.kafka_ca_file,
        "ssl.certificate.location": settings.kafka_cert_file,
        "ssl.key.location": settings.kafka_key_file or settings.kafka_cert_file,
        "ssl.key.password": settings.kafka_key_password if settings.kafka_cert_file else None,
    }


def _get_sasl_properties(settings: Settings) -> dict[str, object]:
    if settings.kafka_sasl_mechanism == "OAUTHBEARER":
        for name in ("kafka_oauth_token_url", "kafka_oauth_client_id", "kafka_oauth_client_secret"):
            if getattr(settings, name) is None:
                raise ConfigurationError(
                    f"THALWEG_KAFKA_SASL_MECHANISM=OAUTHBEARER requires THALWEG_{name.upper()}."
                )
        return {
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",  # librdkafka then refreshes tokens on a background thread
            "sasl.oauthbearer.token.endpoint.url": settings.kafka_oauth_token_url,
            "sasl.oauthbearer.client.id": settings.kafka_oauth_client_id,
            "sasl.oauthbearer.client.secret": settings.kafka_oauth_client_secret,
            "sasl.oauthbearer.scope": settings.kafka_oauth_scope,
            "sasl.oauthbearer.extensions": settings.kafka_oauth_extensions,
            "https.ca.location": settings.kafka_oauth_ca_file,
        }
    if settings.kafka_username is None:
        return {}
    return {
        "sasl.mechanism": settings.kafka_sasl_mechanism,
        "sasl.username": settings.kafka_username,
        "sasl.password": settings.kafka_password or "",
    }


def get_client_config(settings: Settings) -> dict[str, Any]:
    return {
        **get_connection_properties(settings),
        "client.id": "thalweg",
        "logger": _client_log,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 500,
        "retry.backoff.max.ms": 500,
        "topic.metadata.refresh.interval.ms": 5_000,  # the default hides a new partition for five minutes
        "enable.metrics.push": False,
    }


def get_consumer_config(settings: Settings, group_suffix: str) -> dict[str, Any]:
    return get_client_config(settings) | {
        "group.id": f"{settings.kafka_prefix}.{group_suffix}",
        "enable.auto.commit": False,
        "auto.offset.reset": "error",
        "queued.max.messages.kbytes": 16_384,
        "fetch.queue.backoff.ms": 5,
        "fetch.error.backoff.ms": 100,
    }
