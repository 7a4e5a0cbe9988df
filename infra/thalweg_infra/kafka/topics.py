"""Creating Thalweg's topics, and rejecting a topic whose configuration could lose data."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.kafka.admin import KafkaAdmin, TopicDescription
from thalweg_infra.kafka.topic_creation import MAX_MESSAGE_BYTES, create_topic_with_fallbacks
from thalweg_infra.settings import Settings
from thalweg_schemas.limits import (
    MAX_DELIVERY_RECORD_BYTES,
    MAX_EVENT_RECORD_BYTES,
    MIN_RECORD_BYTES,
    SizeLimits,
    derive_size_limits,
)

log = logging.getLogger(__name__)

_ORDERED_LOG_CONFIG = {"cleanup.policy": "delete", "unclean.leader.election.enable": "false"}
_PERMANENT_LOG_CONFIG = {**_ORDERED_LOG_CONFIG, "retention.ms": "-1", "retention.bytes": "-1"}


@dataclass(frozen=True)
class _TopicRequirements:
    partition_count: int
    exact_values: dict[str, str]
    minimum_values: dict[str, int]
    # Requested at creation, instead of the minimum.
    preferred_values: dict[str, int] = field(default_factory=dict)


def prepare_topics(kafka_admin: KafkaAdmin, settings: Settings) -> str:
    """Block. Create the missing topics and return the log id, which changes if the log is recreated.

    Raises ConfigurationError if a topic's configuration is unsafe.
    """
    broker_count, existing_topics = kafka_admin.fetch_metadata()
    replication_factor = _get_replication_factor(settings, broker_count)
    min_in_sync = {"min.insync.replicas": min(2, replication_factor)}
    minimums = min_in_sync | {MAX_MESSAGE_BYTES: MIN_RECORD_BYTES}
    partition_count = settings.kafka_partitions
    topics = {
        settings.control_topic: _TopicRequirements(1, _PERMANENT_LOG_CONFIG, min_in_sync),
        settings.deliveries_topic: _TopicRequirements(
            partition_count, _PERMANENT_LOG_CONFIG, minimums, {MAX_MESSAGE_BYTES: MAX_DELIVERY_RECORD_BYTES}
        ),
        settings.events_topic: _TopicRequirements(
            partition_count, _ORDERED_LOG_CONFIG, minimums, {MAX_MESSAGE_BYTES: MAX_EVENT_RECORD_BYTES}
        ),
    }
    for name, requirements in topics.items():
        if name not in existing_topics:
            numeric_values = requirements.minimum_values | requirements.preferred_values
            config = requirements.exact_values | {key: str(value) for key, value in numeric_values.items()}
            create_topic_with_fallbacks(
                kafka_admin, name, requirements.partition_count, replication_factor, config
            )

    descriptions = {name: kafka_admin.describe_topic(name) for name in topics}
    for name, requirements in topics.items():
        if violations := list(_find_violations(descriptions[name], requirements, replication_factor)):
            raise ConfigurationError(f"The Kafka topic {name} is unsafe: {'; '.join(violations)}.")
        required_keys = requirements.exact_values.keys() | requirements.minimum_values.keys()
        if omitted_keys := sorted(required_keys - descriptions[name].config.keys()):
            log.info("Kafka does not report %s for the topic %s: not checked.", ", ".join(omitted_keys), name)
    if descriptions[settings.control_topic].partition_count != 1:
        raise ConfigurationError(
            f"The Kafka topic {settings.control_topic} is unsafe: it must have one partition."
        )
    return descriptions[settings.deliveries_topic].id


def fetch_size_limits(kafka_admin: KafkaAdmin, settings: Settings) -> SizeLimits:
    """Block. A topic whose `max.message.bytes` is not reported is assumed to have the minimum."""
    topics = settings.deliveries_topic, settings.events_topic
    configs = (kafka_admin.describe_topic(topic).config for topic in topics)
    sizes = [int(config.get(MAX_MESSAGE_BYTES, MIN_RECORD_BYTES)) for config in configs]
    if min(sizes) < MIN_RECORD_BYTES:
        raise ConfigurationError(
            f"{MAX_MESSAGE_BYTES} is {min(sizes)} and must be at least {MIN_RECORD_BYTES}."
        )
    return derive_size_limits(*sizes)


def prepare_source_topic(kafka_admin: KafkaAdmin, settings: Settings, name: str) -> None:
    """Block. Create the topic `name` if it is missing.

    An existing topic belongs to its producers, so its configuration is not checked.
    Raises ConfigurationError if `name` is one of Thalweg's topics, as after a restore under another prefix.
    """
    if name in settings.internal_topics:
        raise ConfigurationError(f"The source topic {name} is Thalweg's own: change THALWEG_KAFKA_PREFIX.")
    broker_count, existing_topics = kafka_admin.fetch_metadata()
    if name not in existing_topics:
        config = {MAX_MESSAGE_BYTES: str(MAX_DELIVERY_RECORD_BYTES)}
        replication_factor = _get_replication_factor(settings, broker_count)
        create_topic_with_fallbacks(kafka_admin, name, settings.kafka_partitions, replication_factor, config)


def fetch_partition_count(kafka_admin: KafkaAdmin, settings: Settings) -> int:
    """Block. Return the smaller partition count of `deliveries` and `events`.

    A workspace uses the same partition number on both topics.
    """
    topics = settings.deliveries_topic, settings.events_topic
    return min(kafka_admin.describe_topic(topic).partition_count for topic in topics)


def _get_replication_factor(settings: Settings, broker_count: int) -> int:
    return settings.kafka_replication or min(3, broker_count)


def _find_violations(
    description: TopicDescription, requirements: _TopicRequirements, replication_factor: int
) -> Iterator[str]:
    if description.replication_factor < replication_factor:
        yield f"it has {description.replication_factor} replicas and must have at least {replication_factor}"
    for key, value in requirements.exact_values.items():
        if description.config.get(key, value) != value:
            yield f"{key} is {description.config[key]} and must be {value}"
    for key, minimum in requirements.minimum_values.items():
        if int(description.config.get(key, minimum)) < minimum:
            yield f"{key} is {description.config[key]} and must be at least {minimum}"
