"""Access tokens from the OAuth client credentials grant, requested as librdkafka requests them."""

import base64
import functools
import ssl
import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, Request, build_opener

import jwt
import msgspec

from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.kafka.tls import create_tls_context
from thalweg_infra.settings import Settings

_TIMEOUT_SECONDS = 5
_REFRESH_AT_LIFETIME_FRACTION = 0.5
_MAX_RESPONSE_BYTES = 1_000_000
_RETRIABLE_STATUSES = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS}


@dataclass(frozen=True)
class AccessToken:
    value: str = field(repr=False)
    subject: str
    expires_at: float


class TokenSource:
    """Caches one token. Thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._token: AccessToken | None = None
        self._refresh_at = 0.0
        pairs = settings.kafka_oauth_extensions.split(",") if settings.kafka_oauth_extensions else []
        self.extensions = dict(pair.split("=", 1) for pair in pairs)

    def get_token(self) -> AccessToken:
        """Block while a token is requested. If that fails, return the previous one until it expires."""
        with self._lock:
            if self._token is None or time.time() >= self._refresh_at:
                try:
                    self._token = request_token(self._settings)
                except ConfigurationError, UnavailableError:
                    if self._token is None or time.time() >= self._token.expires_at:
                        raise
                now = time.time()
                self._refresh_at = now + (self._token.expires_at - now) * _REFRESH_AT_LIFETIME_FRACTION
            return self._token


@functools.cache
def get_token_source(settings: Settings) -> TokenSource:
    return TokenSource(settings)


def request_token(settings: Settings) -> AccessToken:
    """Block. Raise ConfigurationError if a retry cannot succeed, and UnavailableError otherwise.

    No error quotes the response body, which could repeat the client secret.
    """
    try:
        body = _post_grant(settings)
    except HTTPError as error:
        error.close()
        if error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code in _RETRIABLE_STATUSES:
            raise UnavailableError(f"Kafka's OAuth token endpoint returned HTTP {error.code}.") from None
        raise ConfigurationError(
            f"THALWEG_KAFKA_OAUTH_TOKEN_URL rejected the request with HTTP {error.code}: "
            "check THALWEG_KAFKA_OAUTH_CLIENT_ID, THALWEG_KAFKA_OAUTH_CLIENT_SECRET "
            "and THALWEG_KAFKA_OAUTH_SCOPE."
        ) from None
    except (OSError, HTTPException) as error:
        if isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError):
            raise ConfigurationError(
                "THALWEG_KAFKA_OAUTH_TOKEN_URL has an untrusted certificate: see THALWEG_KAFKA_OAUTH_CA_FILE."
            ) from None
        raise UnavailableError("Kafka's OAuth token endpoint is unreachable.") from None
    try:
        value = msgspec.json.decode(body)["access_token"]
        claims = jwt.decode(value, options={"verify_signature": False})  # the broker verifies it
        return AccessToken(value, claims["sub"], float(claims["exp"]))
    except ValueError, LookupError, TypeError, jwt.PyJWTError:
        raise ConfigurationError(
            "THALWEG_KAFKA_OAUTH_TOKEN_URL must return an `access_token` that is a JWT with `sub` and `exp`."
        ) from None


def _post_grant(settings: Settings) -> bytes:
    form = {"grant_type": "client_credentials"}
    if settings.kafka_oauth_scope:
        form["scope"] = settings.kafka_oauth_scope
    request = Request(settings.kafka_oauth_token_url or "", urlencode(form).encode())
    credentials = f"{settings.kafka_oauth_client_id}:{settings.kafka_oauth_client_secret}".encode()
    request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(credentials).decode()}")
    request.add_header("Accept", "application/json")
    context = create_tls_context(settings.kafka_oauth_ca_file, "THALWEG_KAFKA_OAUTH_CA_FILE")
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # librdkafka uses libcurl here, which sets it
    with build_opener(HTTPSHandler(context=context)).open(request, timeout=_TIMEOUT_SECONDS) as response:
        return bytes(response.read(_MAX_RESPONSE_BYTES))
