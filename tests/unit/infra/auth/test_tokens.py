import time

import jwt
import msgspec
import pytest

from thalweg_infra.auth.signing_keys import get_key_id
from thalweg_infra.auth.tokens import (
    InvalidTokenError,
    create_operator_token,
    create_sign_in_link,
    create_token,
    decode_unverified_claims,
    get_token_id,
    sign_token,
    verify_token,
)

KEY, OTHER_KEY = "k" * 32, "o" * 32
KEYS = {get_key_id(KEY): KEY}


def encode_claims(key=KEY, algorithm="HS256", **changes):
    """Return a JWT that names `KEY` as its key. A claim that is None is omitted."""
    claims = {"iss": "thalweg", "exp": int(time.time()) + 60, "jti": "id", "sub": "ada", "scope": "read"}
    claims = {name: value for name, value in (claims | changes).items() if value is not None}
    return jwt.encode(
        claims, key and jwt.Key.load(key, algorithm), algorithm, {"kid": get_key_id(KEY)}
    ).encode()


@pytest.mark.parametrize(
    "token",
    [
        create_token("ada", "lab", ("read", "write"), 3_600, "spark", "cluster-1"),
        create_operator_token((), 3_600),
    ],
    ids=["member", "operator"],
)
def test_signed_token_verifies_with_same_fields(token):
    expected = msgspec.structs.replace(token, key=get_key_id(KEY))
    assert verify_token(sign_token(token, KEY).encode(), KEYS) == expected


@pytest.mark.parametrize(
    "changes",
    [
        {"key": OTHER_KEY},
        {"key": None, "algorithm": "none"},
        {"iss": "another"},
        {"exp": None},
        {"jti": None},
        {"sub": None},
        {"scope": None},
        {"operator": "true"},
    ],
    ids=str,
)
def test_verify_token_rejects_wrong_signature_or_claims(changes):
    with pytest.raises(InvalidTokenError, match="not valid"):
        verify_token(encode_claims(**changes), KEYS)


def test_verify_token_rejects_expired_token():
    with pytest.raises(InvalidTokenError, match="expired"):
        verify_token(encode_claims(exp=int(time.time()) - 1), KEYS)


def test_verify_token_accepts_issue_time_in_future():
    assert verify_token(encode_claims(iat=int(time.time()) + 30), KEYS).user == "ada"


def test_token_id_without_jti_ignores_signature():
    encoded_token = encode_claims(jti=None).decode()
    other_signature = encode_claims(OTHER_KEY).decode().rpartition(".")[2]
    token_id = get_token_id(encoded_token)
    assert token_id == get_token_id(f"{encoded_token.rpartition('.')[0]}.{other_signature}")
    assert token_id != get_token_id(encode_claims(jti=None, sub="bob").decode())


def test_malformed_token_has_no_claims_and_no_id():
    assert (decode_unverified_claims("text"), get_token_id("text")) == ({}, None)


def test_sign_in_link_has_token_with_only_sign_in_scope_in_fragment():
    url, _, encoded_token = create_sign_in_link("https://thalweg.example", KEY).partition("#")
    token = verify_token(encoded_token.encode(), KEYS)
    assert (url, token.scopes) == ("https://thalweg.example/ui/", ("sign-in",))
    assert token.expires_at <= time.time() + 15 * 60
