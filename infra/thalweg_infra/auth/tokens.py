"""Thalweg's JWTs. A token identifies the principal, whose role is looked up on each request."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import jwt
import msgspec

from thalweg_infra.auth.signing_keys import get_key_id
from thalweg_schemas.records.control import SCOPES, Token

ISSUER = "thalweg"
SIGN_IN_SCOPE = "sign-in"
SIGN_IN_LINK_MINUTES = 15
INVALID_TOKEN_MESSAGE = "The token is not valid."

_ALGORITHM = "HS256"
_OPTIONAL_CLAIMS = ("workspace", "connector", "provider", "operator")


class InvalidTokenError(Exception):
    """A token failed verification. The message is safe to show to API clients."""


def create_token(
    user: str,
    workspace: str | None,
    scopes: tuple[str, ...],
    lifetime_seconds: int,
    connector: str | None = None,
    provider: str | None = None,
) -> Token:
    return Token(
        str(uuid.uuid4()), user, workspace, scopes, int(time.time()) + lifetime_seconds, connector, provider
    )


def create_operator_token(scopes: tuple[str, ...] = SCOPES, lifetime_seconds: int = 300) -> Token:
    return msgspec.structs.replace(create_token("operator", None, scopes, lifetime_seconds), operator=True)


def create_sign_in_link(url: str, key: str) -> str:
    """Return a UI link with a short-lived token in the URL fragment, which reaches no server and no log."""
    token = create_operator_token((SIGN_IN_SCOPE,), SIGN_IN_LINK_MINUTES * 60)
    return f"{url}/ui/#{sign_token(token, key)}"


def decode_unverified_claims(encoded_token: str | bytes) -> dict[str, Any]:
    """Return the claims without verifying them, or an empty dict if `encoded_token` is not a JWT."""
    try:
        return jwt.decode(encoded_token, options={"verify_signature": False})
    except jwt.InvalidTokenError:
        return {}


def get_token_id(encoded_token: str) -> str | None:
    """Return the id by which the token is revoked, or None if `encoded_token` is not a JWT."""
    if not (claims := decode_unverified_claims(encoded_token)):
        return None
    # The hash excludes the signature, which has more than one valid encoding.
    return str(claims.get("jti") or sha256(encoded_token.rpartition(".")[0].encode()).hexdigest())


def sign_token(token: Token, key: str) -> str:
    claims = {
        "iss": ISSUER,
        "iat": int(time.time()),
        "exp": token.expires_at,
        "jti": token.id,
        "sub": token.user,
        "scope": " ".join(token.scopes),
        **{name: getattr(token, name) for name in _OPTIONAL_CLAIMS if getattr(token, name)},
    }
    return jwt.encode(claims, jwt.Key.load(key, _ALGORITHM), _ALGORITHM, {"kid": get_key_id(key)})


def verify_token(encoded_token: bytes, keys: dict[str, str]) -> Token:
    """Return the verified token. `keys` maps key ids to signing keys. Raises InvalidTokenError."""
    with translate_jwt_errors():
        key = keys.get(key_id := jwt.get_unverified_header(encoded_token).get("kid", ""))
        if key is None:
            raise InvalidTokenError("The token is not valid, or its key has been retired.")
        claims = jwt.decode(
            encoded_token,
            jwt.Key.load(key, _ALGORITHM),
            algorithms=[_ALGORITHM],
            issuer=ISSUER,
            # `iat` is not verified, so a new token is valid even if this clock is behind the issuer's.
            options={"require": ["exp", "jti", "sub", "scope"], "verify_iat": False},
        )
        fields = {"id": claims["jti"], "user": claims["sub"], "expires_at": claims["exp"], "key": key_id}
        fields |= {"scopes": str(claims["scope"]).split(), "workspace": None}
        fields |= {name: claims[name] for name in _OPTIONAL_CLAIMS if name in claims}
        return msgspec.convert(fields, Token)


@contextmanager
def translate_jwt_errors() -> Iterator[None]:
    """Raise InvalidTokenError in place of a decoding or validation error."""
    try:
        yield
    except jwt.ExpiredSignatureError:
        raise InvalidTokenError("The token has expired.") from None
    except jwt.InvalidAudienceError:
        raise InvalidTokenError("The token was issued for another audience.") from None
    except jwt.PyJWTError, msgspec.ValidationError:
        raise InvalidTokenError(INVALID_TOKEN_MESSAGE) from None
