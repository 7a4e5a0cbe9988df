"""Verification of single sign-on tokens from an OpenID Connect provider."""

import asyncio
import logging
import re
import ssl
import time
from typing import Any

import aiohttp
import jwt

from thalweg_infra.auth.tokens import (
    INVALID_TOKEN_MESSAGE,
    InvalidTokenError,
    get_token_id,
    translate_jwt_errors,
)
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.settings import SECURE_URL_PATTERN, Settings
from thalweg_schemas.records.control import Token

log = logging.getLogger(__name__)

_USER_PREFIX = "oidc:"  # keeps the provider's user `admin` distinct from the local user `admin`

_REFRESH_INTERVAL_SECONDS = 300
_RETRY_INTERVAL_SECONDS = 10
_MIN_FETCH_INTERVAL_SECONDS = 2  # tokens with forged key ids must not flood the provider
_FETCH_TIMEOUT_SECONDS = 1.8
_CLOCK_SKEW_SECONDS = 60


class IdentityProvider:
    """Caches the provider's JSON Web Key Set. During an outage, the last fetched keys remain valid."""

    def __init__(self, settings: Settings) -> None:
        if settings.oidc_audience is None:
            raise ConfigurationError("THALWEG_OIDC_ISSUER requires THALWEG_OIDC_AUDIENCE.")
        try:
            self._tls_context = ssl.create_default_context(cafile=settings.oidc_ca_file)
        except OSError as error:
            raise ConfigurationError(f"THALWEG_OIDC_CA_FILE cannot be loaded: {error.strerror}.") from None
        self.keys: dict[str, jwt.PyJWK] = {}
        self._settings = settings
        self._fetch_lock = asyncio.Lock()
        self._last_fetch_at = float("-inf")
        self._is_reachable = True

    async def run(self) -> None:
        """Refresh the keys periodically, until cancelled."""
        while True:
            await self._refresh_keys()
            await asyncio.sleep(_REFRESH_INTERVAL_SECONDS if self._is_reachable else _RETRY_INTERVAL_SECONDS)

    async def verify(self, encoded_token: bytes) -> Token:
        """Return the verified token. An unknown key id triggers a refresh of the keys.

        Raises InvalidTokenError, or UnavailableError if the key id is unknown and the refresh fails.
        """
        settings = self._settings
        with translate_jwt_errors():
            key_id = _USER_PREFIX + jwt.get_unverified_header(encoded_token).get("kid", "")
            if key_id not in self.keys:
                await self._refresh_keys()
            if (key := self.keys.get(key_id)) is None:
                if not self._is_reachable:
                    raise UnavailableError("Cannot fetch the identity provider's signing keys.")
                raise InvalidTokenError(INVALID_TOKEN_MESSAGE)
            claims = jwt.decode(
                encoded_token,
                key,
                algorithms=[key.algorithm_name],
                issuer=settings.oidc_issuer,
                audience=settings.oidc_audience,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp"]},
            )
        user = claims.get(claim_name := settings.oidc_user_claim)
        if not isinstance(user, str) or not user:
            raise InvalidTokenError(f"The token has no claim `{claim_name}`.")
        is_verified = claims.get("email_verified")
        # Some providers send a string instead of a boolean.
        if claim_name == "email" and not (is_verified is True or is_verified == "true"):
            raise InvalidTokenError(
                "The token's `email` is not trusted, because `email_verified` is not true."
            )
        token_id, scopes = get_token_id(encoded_token.decode()) or "", ("read", "write")
        return Token(token_id, _USER_PREFIX + user, None, scopes, int(claims["exp"]), key=key_id)

    async def _refresh_keys(self) -> None:
        """Fetch the keys, unless a concurrent fetch completes while this call waits for the lock."""
        requested_at = time.monotonic()
        async with self._fetch_lock:
            if self._last_fetch_at > requested_at:
                return
            await asyncio.sleep(max(self._last_fetch_at + _MIN_FETCH_INTERVAL_SECONDS - time.monotonic(), 0))
            try:
                published_keys = jwt.PyJWKSet.from_dict(await self._fetch_key_set()).keys
            except (
                aiohttp.ClientError,
                OSError,
                ValueError,
                LookupError,
                TypeError,
                jwt.PyJWTError,
            ) as error:
                if self._is_reachable:
                    log.warning(
                        "Cannot fetch the identity provider's signing keys. %s: %s",
                        type(error).__name__,
                        error,
                    )
                self._is_reachable = False
            else:
                self._is_reachable = True
                # A published symmetric key would let anyone sign.
                signing_keys = (
                    key for key in published_keys if key.key_type != "oct" and key.public_key_use != "enc"
                )
                self.keys = {_USER_PREFIX + (key.key_id or ""): key for key in signing_keys}
            self._last_fetch_at = time.monotonic()

    async def _fetch_key_set(self) -> dict[str, Any]:
        async with (
            asyncio.timeout(_FETCH_TIMEOUT_SECONDS),
            aiohttp.ClientSession(raise_for_status=True, trust_env=True) as session,
        ):

            async def fetch_json(url: str) -> dict[str, Any]:
                if not re.match(SECURE_URL_PATTERN, url):
                    raise ValueError("the key set URL does not use HTTPS")
                async with session.get(url, ssl=self._tls_context, allow_redirects=False) as response:
                    return dict(await response.json(content_type=None))

            issuer = (self._settings.oidc_issuer or "").rstrip("/")
            discovery_url = f"{issuer}/.well-known/openid-configuration"
            jwks_url = self._settings.oidc_jwks_url or (await fetch_json(discovery_url))["jwks_uri"]
            return await fetch_json(jwks_url)
