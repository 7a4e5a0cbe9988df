"""Conversion of the TLS and SASL settings to Faust credentials."""

import asyncio
import logging
from typing import Any

import faust
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError
from faust.auth import OAuthCredentials

from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.kafka.oauth import get_token_source
from thalweg_infra.kafka.tls import create_broker_tls_context
from thalweg_infra.settings import Settings

log = logging.getLogger(__name__)


def create_credentials(settings: Settings) -> Any:
    """Return the value for `broker_credentials`, which is None without TLS and SASL."""
    tls_context = create_broker_tls_context(settings) if settings.kafka_tls else None
    if settings.kafka_sasl_mechanism == "OAUTHBEARER":
        return OAuthCredentials(oauth_cb=_TokenProvider(settings), ssl_context=tls_context)
    if settings.kafka_username is None:
        return tls_context and faust.SSLCredentials(tls_context)
    return faust.SASLCredentials(
        username=settings.kafka_username,
        password=settings.kafka_password,
        mechanism=settings.kafka_sasl_mechanism,
        ssl_context=tls_context,
    )


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """aiokafka requests a token for each new connection."""

    def __init__(self, settings: Settings) -> None:
        self._token_source = get_token_source(settings)
        self._is_failing = False

    async def token(self) -> str:
        try:
            token = await asyncio.to_thread(self._token_source.get_token)
        except (ConfigurationError, UnavailableError) as error:
            if not self._is_failing:
                log.warning("Cannot get an OAuth token for Kafka, retrying. %s", error)
            self._is_failing = True
            raise KafkaConnectionError(str(error)) from None  # aiokafka retries only its own errors
        self._is_failing = False
        return token.value

    def extensions(self) -> dict[str, str]:
        return self._token_source.extensions
