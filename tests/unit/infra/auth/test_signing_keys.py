import pytest

from thalweg_infra.auth.signing_keys import load_signing_keys, store_signing_keys
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.settings import Settings

KEYS = ["a" * 32, "b" * 32]


def test_stored_keys_load_in_order(tmp_path):
    settings = Settings(secret_file=tmp_path / "keys")
    store_signing_keys(settings, KEYS)
    assert load_signing_keys(settings) == KEYS


def test_load_ignores_byte_order_mark_and_crlf(tmp_path):
    (path := tmp_path / "keys").write_bytes("\r\n".join(KEYS).encode("utf-8-sig"))
    assert load_signing_keys(Settings(secret_file=path)) == KEYS


def test_secret_variable_overrides_file_and_prevents_store(tmp_path):
    settings = Settings(secret=" ".join(KEYS), secret_file=tmp_path / "keys")
    assert load_signing_keys(settings) == KEYS
    with pytest.raises(ConfigurationError, match="THALWEG_SECRET_FILE"):
        store_signing_keys(settings, KEYS)


@pytest.mark.parametrize("secret", [" ", f"{KEYS[0]} {'c' * 31}"], ids=["blank", "short"])
def test_load_rejects_missing_or_short_key(secret):
    with pytest.raises(ConfigurationError, match="at least 32 characters"):
        load_signing_keys(Settings(secret=secret))
