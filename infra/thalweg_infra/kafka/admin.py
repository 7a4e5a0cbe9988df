"""Metadata, offset and topic creation requests to the Kafka cluster."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.kafka.config import get_client_config
from thalweg_infra.kafka.errors import MissingAclError, TopicConfigRejectedError
from thalweg_infra.settings import Settings
lazy from thalweg_infra.kafka.oauth import get_token_source, request_token

_TIMEOUT_SECONDS = 2.0
_CREATION_TIMEOUT_SECONDS = 15
_CREATION_POLL_INTERVAL_SECONDS = 0.02
_PERMANENT_ERROR_CODES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_REPLICATION_FACTOR,
}
_CONFIG_REJECTION_CODES = {KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST}
_CLIENT_CERTIFICATE_ALERT = re.compile(r"alert (bad certificate|certificate \w+|unknown ca)")


@dataclass(frozen=True)
class TopicDescription:
    id: str
    partition_count: int
    replication_factor: int
    config: dict[str, str]  # without the keys that the broker omits or gives no value for


class KafkaAdmin:
    """Every method blocks, and raises UnavailableError if a retry may succeed, or else ConfigurationError."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._servers = settings.kafka_servers
        self._config = get_client_config(settings)
        self._last_error: KafkaError | None = None
        try:
            self._client = AdminClient(self._config, error_cb=self._record_error)
        except KafkaException as error:
            raise ConfigurationError(f"The Kafka settings are not valid: {error.args[0].str()}.") from None

    def fetch_metadata(self) -> tuple[int, set[str]]:
        """Return the broker count and the topic names."""
        with self._translate_errors():
            metadata = self._client.list_topics(timeout=_TIMEOUT_SECONDS)
        return len(metadata.brokers), set(metadata.topics)

    def create_topic(
        self, name: str, partition_count: int, replication_factor: int, config: dict[str, str]
    ) -> None:
        """Return once the topic is usable, including if another process created it concurrently.

        Raises TopicConfigRejectedError if the broker rejects `config`.
        """
        topic = NewTopic(name, partition_count, replication_factor, config=config)
        with self._translate_errors(name, "Create"):
            try:
                self._client.create_topics([topic], request_timeout=_CREATION_TIMEOUT_SECONDS)[name].result()
            except KafkaException as error:
                if error.args[0].code() in _CONFIG_REJECTION_CODES:
                    raise TopicConfigRejectedError(
                        f"Kafka at {self._servers} rejected the new topic {name}: {error.args[0].str()}"
                    ) from None
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
        # The controller responds before the topic's metadata has reached the brokers.
        deadline = time.monotonic() + _CREATION_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(UnavailableError):
                self._describe_topic(name)
                self.fetch_end_offsets(name)
                return
            time.sleep(_CREATION_POLL_INTERVAL_SECONDS)
        raise UnavailableError(
            f"The new Kafka topic {name} is not usable after {_CREATION_TIMEOUT_SECONDS} s."
        )

    def describe_topic(self, name: str) -> TopicDescription:
        resource = ConfigResource(ResourceType.TOPIC, name)
        topic = self._describe_topic(name)
        with self._translate_errors(name, "DescribeConfigs"):
            futures = self._client.describe_configs([resource], request_timeout=_TIMEOUT_SECONDS)
            config = futures[resource].result()
        return TopicDescription(
            id=str(topic.topic_id),
            partition_count=len(topic.partitions),
            replication_factor=min(len(partition.replicas) for partition in topic.partitions),
            config={key: entry.value for key, entry in config.items() if entry.value is not None},
        )

    def fetch_end_offsets(self, name: str) -> dict[int, int]:
        """Return the offset of each partition's next record, or of an open transaction's first record."""
        return self._fetch_offsets(name, OffsetSpec.latest())

    def fetch_start_offsets(self, name: str) -> dict[int, int]:
        return self._fetch_offsets(name, OffsetSpec.earliest())

    def fetch_committed_offsets(self, group: str, name: str) -> dict[int, int]:
        return {partition: offset for partition, (offset, _) in self.fetch_commits(group, name).items()}

    def fetch_commits(self, group: str, name: str) -> dict[int, tuple[int, str]]:
        """Return the offset and the metadata that `group` last committed, by partition of topic `name`.

        Uses a consumer, because the admin client's group requests can abort the process if a broker stops.
        """
        with self._translate_errors(name, group=group):
            topic = self._client.list_topics(name, timeout=_TIMEOUT_SECONDS).topics[name]
            topic_partitions = [TopicPartition(name, partition) for partition in topic.partitions]
            config = self._get_short_lived_client_config() | {"group.id": group, "enable.auto.commit": False}
            with closing(Consumer(config)) as consumer:
                commits = consumer.committed(topic_partitions, _TIMEOUT_SECONDS)
            if errors := [commit.error for commit in commits if commit.error]:
                raise KafkaException(errors[0])
        return {commit.partition: (max(commit.offset, 0), _get_metadata(commit)) for commit in commits}

    def _get_short_lived_client_config(self) -> dict[str, Any]:
        """Reuse the cached OAuth token, or each status request would cost one from the token endpoint."""
        if self._settings.kafka_sasl_mechanism != "OAUTHBEARER":
            return self._config
        token_source = get_token_source(self._settings)
        token = token_source.get_token()
        config = {key: value for key, value in self._config.items() if not key.startswith("sasl.oauthbearer")}
        return config | {
            "oauth_cb": lambda _: (token.value, token.expires_at, token.subject, token_source.extensions)
        }

    def _describe_topic(self, name: str) -> Any:
        with self._translate_errors(name):
            futures = self._client.describe_topics(TopicCollection([name]), request_timeout=_TIMEOUT_SECONDS)
            return futures[name].result()

    def _fetch_offsets(self, name: str, offset_spec: OffsetSpec) -> dict[int, int]:
        with self._translate_errors(name):
            topic = self._client.list_topics(name, timeout=_TIMEOUT_SECONDS).topics[name]
            if topic.error:
                raise KafkaException(topic.error)
            requests = {TopicPartition(name, partition): offset_spec for partition in topic.partitions}
            futures = self._client.list_offsets(
                requests, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=_TIMEOUT_SECONDS
            )
            offsets = {key.partition: future.result().offset for key, future in futures.items()}
            # For a partition whose leader just failed, librdkafka returns a negative offset and no error.
            if offsets.keys() != topic.partitions.keys() or min(offsets.values(), default=-1) < 0:
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
            return offsets

    def _record_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error

    @contextmanager
    def _translate_errors(self, topic: str = "", operation: str = "Read", group: str = "") -> Iterator[None]:
        """Translate errors. The arguments name the ACLs that the enclosed requests need."""
        try:
            yield
        except KafkaException as error:
            # Only the error callback distinguishes a wrong password from a timeout.
            self._client.poll(0)
            cause, self._last_error = self._last_error or error.args[0], None
            if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED and topic:
                raise MissingAclError(operation, "topic", topic) from None
            if error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise MissingAclError("Read", "group", group) from None
            if error.args[0].code() in _PERMANENT_ERROR_CODES:
                raise ConfigurationError(
                    f"Kafka at {self._servers} rejected the request: {error.args[0].str()}"
                ) from None
            self._raise_for_credentials(cause)
            raise UnavailableError("A Kafka admin request failed or timed out.") from KafkaException(cause)

    def _raise_for_credentials(self, cause: KafkaError) -> None:
        """Raise a specific error if `cause` is a SASL or TLS failure. Otherwise return."""
        if "Failed to acquire SASL OAUTHBEARER token" in cause.str():
            # librdkafka's message has no HTTP status, and quotes the response, which could hold the secret.
            request_token(self._settings)
            raise UnavailableError("The Kafka client has no OAuth token yet.") from None
        if cause.code() == KafkaError._AUTHENTICATION and "SASL authentication error" in cause.str():
            if self._settings.kafka_sasl_mechanism == "OAUTHBEARER":
                reason = "rejected the OAuth token: check its audience, its scope and the SASL extensions"
            else:
                reason = "rejected the user name or password"
        elif "certificate verify failed" in cause.str():
            reason = "has a certificate that is not trusted: see THALWEG_KAFKA_CA_FILE"
        elif _CLIENT_CERTIFICATE_ALERT.search(cause.str()):
            reason = "requires a client certificate that it trusts: see THALWEG_KAFKA_CERT_FILE"
        else:
            return
        raise ConfigurationError(f"Kafka at {self._servers} {reason}.") from None


def _get_metadata(commit: TopicPartition) -> str:
    """Another tool's metadata has no terminating NUL byte, so confluent-kafka can read past its end."""
    try:
        return commit.metadata or ""
    except UnicodeDecodeError:
        return ""
