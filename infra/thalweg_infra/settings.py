"""Settings. Each field is read from the environment variable THALWEG_<FIELD>."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import platformdirs
from msgspec import Meta

from thalweg_infra.errors import ConfigurationError

_VARIABLE_PREFIX = "THALWEG_"

SECURE_URL_PATTERN = r"^(https://|http://(localhost|127\.0\.0\.1)(:\d+)?(/|\Z))"

Port = Annotated[int, Meta(ge=1, le=65535)]
Identifier = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*\Z")]
SaslExtensions = Annotated[str, Meta(pattern=r"^[A-Za-z]+=[ -+\--~]+(,[A-Za-z]+=[ -+\--~]+)*\Z")]  # RFC 7628


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    data_dir: Path = msgspec.field(default_factory=lambda: platformdirs.user_data_path("thalweg"))
    host: str = "127.0.0.1"
    port: Port = 5080
    workers: Annotated[int, Meta(ge=1, le=64)] | None = None
    secret: str | None = None
    secret_file: Path | None = None
    accept_gzip: bool = False
    log_format: Literal["json", "text"] | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    oidc_issuer: Annotated[str, Meta(pattern=SECURE_URL_PATTERN)] | None = None
    oidc_audience: str | None = None
    oidc_user_claim: str = "sub"
    oidc_jwks_url: Annotated[str, Meta(pattern=SECURE_URL_PATTERN)] | None = None
    oidc_ca_file: Path | None = None

    kafka_servers: str | None = None
    kafka_tls: bool = False
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_key_password: str | None = None
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: str | None = None
    kafka_oauth_token_url: Annotated[str, Meta(pattern=SECURE_URL_PATTERN)] | None = None
    kafka_oauth_client_id: str | None = None
    kafka_oauth_client_secret: str | None = None
    kafka_oauth_scope: str | None = None
    kafka_oauth_extensions: SaslExtensions | None = None
    kafka_oauth_ca_file: Path | None = None
    kafka_prefix: Identifier = "thalweg"
    kafka_partitions: Annotated[int, Meta(ge=1)] = 8
    kafka_replication: Annotated[int, Meta(ge=1)] | None = None
    projector_instance: Identifier | None = None

    clickhouse_url: Annotated[str, Meta(pattern=r"^https?://[^@]+\Z")] | None = None
    clickhouse_ca_file: Path | None = None
    clickhouse_user: str = "default"
    clickhouse_password: str = ""
    clickhouse_database: Identifier = "thalweg"
    clickhouse_cluster: Identifier | None = None

    kafka_port: Port | None = None
    clickhouse_port: Port | None = None
    cache_dir: Path = msgspec.field(default_factory=lambda: platformdirs.user_cache_path("thalweg"))
    maven_mirror: str = "https://repo.maven.apache.org/maven2"

    def __repr__(self) -> str:
        return f"Settings(data_dir={self.data_dir})"  # the other fields hold passwords

    @classmethod
    def load(cls, environ: Mapping[str, str], **flags: Any) -> Settings:
        """Parse `environ`, in which an empty variable is unset. A flag other than None takes precedence.

        Raises ConfigurationError, naming the variable, if a value is invalid.
        """
        values = {
            name: value for name in cls.__struct_fields__ if (value := environ.get(_to_variable_name(name)))
        }
        values |= {name: value for name, value in flags.items() if value is not None}
        try:
            return msgspec.convert(values, cls, strict=False, dec_hook=_to_path)
        except msgspec.ValidationError as error:
            reason, _, field = str(error).rpartition(" - at `$.")
            variable = _to_variable_name(field.rstrip("`"))
            raise ConfigurationError(f"{variable} is not valid. {reason}.") from None

    def replace(self, **changes: Any) -> Settings:
        return msgspec.structs.replace(self, **changes)

    def as_environ(self) -> dict[str, str]:
        """Return the variables from which `load` creates equal settings. Includes secrets."""
        values = msgspec.structs.asdict(self)
        return {
            _to_variable_name(name): "" if value is None else str(value) for name, value in values.items()
        }

    def require(self, name: Literal["secret", "kafka_servers", "clickhouse_url"]) -> str:
        """Return the setting `name`. Raises ConfigurationError if it is unset."""
        value: str | None = getattr(self, name)
        if value is None:
            variable = _to_variable_name(name)
            raise ConfigurationError(
                f"No stack is running in {self.data_dir}: start `thalweg up`, or set {variable}."
            )
        return value

    @property
    def url(self) -> str:
        """The base URL of the API for a client on this host."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def deliveries_topic(self) -> str:
        return f"{self.kafka_prefix}.deliveries"

    @property
    def events_topic(self) -> str:
        return f"{self.kafka_prefix}.events"

    @property
    def projector_group(self) -> str:
        return f"{self.kafka_prefix}.projector"

    def get_source_topic_group(self, topic: str) -> str:
        return f"{self.kafka_prefix}.in.{topic}"

    @property
    def control_topic(self) -> str:
        return f"{self.kafka_prefix}.control"

    @property
    def internal_topics(self) -> tuple[str, ...]:
        return self.deliveries_topic, self.events_topic, self.control_topic


def _to_variable_name(name: str) -> str:
    return _VARIABLE_PREFIX + name.upper()


def _to_path(_: type, value: str) -> Path:
    return Path(value).expanduser().absolute()
