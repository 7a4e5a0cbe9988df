"""Signature verification of Thalweg's tokens and of single sign-on tokens, across key rotations."""

import asyncio
import logging
from contextlib import suppress

from cachetools import LRUCache

from thalweg_infra.auth.oidc import IdentityProvider
from thalweg_infra.auth.signing_keys import get_key_id, load_signing_keys
from thalweg_infra.auth.tokens import ISSUER, InvalidTokenError, decode_unverified_claims, verify_token
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.settings import Settings
from thalweg_schemas.records.control import Token

log = logging.getLogger(__name__)

_MAX_CACHED_TOKENS = 10_000
_MAX_TOKEN_BYTES = 32_768
_KEY_RELOAD_INTERVAL_SECONDS = 1


class TokenVerifier:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._provider = IdentityProvider(settings) if settings.oidc_issuer else None
        self._token_cache: LRUCache[bytes, Token] = LRUCache(_MAX_CACHED_TOKENS)
        self._load_keys()

    async def run(self) -> None:
        """Reload the signing keys and the identity provider's keys periodically, until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            if self._provider:
                tasks.create_task(self._provider.run())
            last_message = None
            while True:
                await asyncio.sleep(_KEY_RELOAD_INTERVAL_SECONDS)
                try:
                    self._load_keys()
                    last_message = None
                except ConfigurationError as error:
                    if last_message != (last_message := str(error)):
                        log.error("%s The previously loaded keys remain in use.", last_message)

    def get_signing_keys(self) -> list[str]:
        return list(self._keys.values())

    def has_trusted_key(self, token: Token) -> bool:
        return token.key in self._keys or (self._provider is not None and token.key in self._provider.keys)

    async def verify(self, encoded_token: bytes) -> Token:
        """Return the verified token. Raises InvalidTokenError, or UnavailableError during a provider outage.

        Results are cached, so the caller must check `expires_at` and `has_trusted_key` on each use.
        """
        if (token := self._token_cache.get(encoded_token)) is None:
            if len(encoded_token) > _MAX_TOKEN_BYTES:
                raise InvalidTokenError(f"The token is too long (limit: {_MAX_TOKEN_BYTES:,} bytes).")
            if self._provider and decode_unverified_claims(encoded_token).get("iss", ISSUER) != ISSUER:
                token = await self._provider.verify(encoded_token)
            else:
                with suppress(ConfigurationError):
                    self._load_keys()  # the key may have been added since the last reload
                token = verify_token(encoded_token, self._keys)
            self._token_cache[encoded_token] = token
        return token

    def _load_keys(self) -> None:
        self._keys = {get_key_id(key): key for key in load_signing_keys(self._settings)}
