from pathlib import Path

import pytest

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.settings import Settings


def test_load_converts_variables_to_field_types():
    settings = Settings.load({"THALWEG_PORT": "81", "THALWEG_KAFKA_TLS": "true", "THALWEG_DATA_DIR": "~/d"})
    assert (settings.port, settings.kafka_tls, settings.data_dir) == (81, True, Path.home() / "d")


def test_load_makes_relative_path_absolute():
    assert Settings.load({}, data_dir="data").data_dir == Path.cwd() / "data"


def test_load_treats_empty_variable_as_unset():
    assert Settings.load({"THALWEG_PORT": "", "THALWEG_SECRET": ""}) == Settings()


def test_load_prefers_flag_to_variable_unless_flag_is_none():
    environ = {"THALWEG_PORT": "81", "THALWEG_ACCEPT_GZIP": "true"}
    settings = Settings.load(environ, port=None, accept_gzip=False)
    assert (settings.port, settings.accept_gzip) == (81, False)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("THALWEG_PORT", "65536"),
        ("THALWEG_WORKERS", "many"),
        ("THALWEG_LOG_LEVEL", "verbose"),
        ("THALWEG_KAFKA_PREFIX", "prefix\n"),
        ("THALWEG_KAFKA_OAUTH_EXTENSIONS", "name"),
        ("THALWEG_OIDC_ISSUER", "http://idp.example"),
        ("THALWEG_OIDC_ISSUER", "http://localhost.example"),
    ],
)
def test_load_with_invalid_value_names_variable(variable, value):
    with pytest.raises(ConfigurationError, match=f"^{variable} is not valid"):
        Settings.load({variable: value})


def test_load_rejects_password_in_clickhouse_url_without_quoting_it():
    with pytest.raises(ConfigurationError, match="THALWEG_CLICKHOUSE_URL") as raised:
        Settings.load({"THALWEG_CLICKHOUSE_URL": "https://user:hunter2@db.example"})
    assert "hunter2" not in str(raised.value)


def test_as_environ_round_trips_through_load(tmp_path):
    settings = Settings(data_dir=tmp_path, workers=3, kafka_tls=True, kafka_password="hunter2")
    assert Settings.load(settings.as_environ()) == settings


def test_repr_omits_secrets():
    assert "hunter2" not in repr(Settings(secret="hunter2", clickhouse_password="hunter2"))


def test_require_with_unset_setting_names_variable():
    with pytest.raises(ConfigurationError, match="THALWEG_KAFKA_SERVERS"):
        Settings().require("kafka_servers")


@pytest.mark.parametrize(
    ("host", "expected"),
    [("0.0.0.0", "http://127.0.0.1:81"), ("::", "http://[::1]:81"), ("api.example", "http://api.example:81")],
)
def test_url_replaces_wildcard_host_with_loopback(host, expected):
    assert Settings(host=host, port=81).url == expected
