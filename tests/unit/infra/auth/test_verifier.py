import asyncio

import pytest

from thalweg_infra.auth.signing_keys import get_key_id, store_signing_keys
from thalweg_infra.auth.tokens import InvalidTokenError, create_operator_token, sign_token
from thalweg_infra.auth.verifier import TokenVerifier
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.settings import Settings

OLD_KEY, NEW_KEY = "o" * 32, "n" * 32


@pytest.fixture
def settings(tmp_path):
    settings = Settings(secret_file=tmp_path / "keys")
    store_signing_keys(settings, [OLD_KEY])
    return settings


@pytest.fixture
def verifier(settings):
    return TokenVerifier(settings)


def verify_new_token(verifier, key):
    return asyncio.run(verifier.verify(sign_token(create_operator_token(), key).encode()))


def test_verify_accepts_key_added_since_last_reload(settings, verifier):
    store_signing_keys(settings, [NEW_KEY, OLD_KEY])
    assert verify_new_token(verifier, NEW_KEY).key == get_key_id(NEW_KEY)


def test_retired_key_is_rejected_and_cached_token_is_untrusted(settings, verifier):
    encoded_token = sign_token(create_operator_token(), OLD_KEY).encode()
    token = asyncio.run(verifier.verify(encoded_token))
    assert verifier.has_trusted_key(token)

    store_signing_keys(settings, [NEW_KEY])
    with pytest.raises(InvalidTokenError, match="retired"):
        verify_new_token(verifier, OLD_KEY)
    assert asyncio.run(verifier.verify(encoded_token)) is token
    assert not verifier.has_trusted_key(token)


def test_verify_keeps_loaded_keys_if_file_is_unreadable(settings, verifier):
    settings.secret_file.unlink()
    assert verifier.has_trusted_key(verify_new_token(verifier, OLD_KEY))


def test_verify_rejects_token_over_32_kib(verifier):
    with pytest.raises(InvalidTokenError, match="too long"):
        asyncio.run(verifier.verify(b"x" * 32_769))


def test_oidc_issuer_without_audience_is_configuration_error(settings):
    with pytest.raises(ConfigurationError, match="THALWEG_OIDC_AUDIENCE"):
        TokenVerifier(settings.replace(oidc_issuer="http://127.0.0.1"))
