"""Creating a topic on a broker that rejects some topic configs or caps `max.message.bytes`."""

import itertools
from collections.abc import Iterator

from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.errors import TopicConfigRejectedError
from thalweg_schemas.limits import MIB

MAX_MESSAGE_BYTES = "max.message.bytes"

# A broker's default for these can be safe, which the caller checks once the topic exists.
_OPTIONAL_KEYS = (
    "unclean.leader.election.enable",
    "min.insync.replicas",
    "cleanup.policy",
    "retention.bytes",
)
_FALLBACK_MESSAGE_BYTES = [size * MIB for size in (20, 16, 10, 8, 4, 2, 1)]


def create_topic_with_fallbacks(
    kafka_admin: KafkaAdmin, name: str, partition_count: int, replication_factor: int, config: dict[str, str]
) -> None:
    """Block. Create the topic with as much of `config` as the broker accepts.

    Kafka has no request for a broker's policy, and each vendor words its rejections differently, so this
    tries candidates in order. If all are rejected, it raises the rejection of the last and smallest.
    """
    rejections = []
    for candidate in _generate_candidates(config):
        try:
            kafka_admin.create_topic(name, partition_count, replication_factor, candidate)
        except TopicConfigRejectedError as error:
            rejections.append(error)
        else:
            return
    raise rejections[-1]


def _generate_candidates(config: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield `config` first. A smaller message size is preferred to an omitted key."""
    optional_keys = [key for key in _OPTIONAL_KEYS if key in config]
    for omitted_count in range(len(optional_keys) + 1):
        for omitted_keys in itertools.combinations(optional_keys, omitted_count):
            candidate = {key: value for key, value in config.items() if key not in omitted_keys}
            yield candidate
            if MAX_MESSAGE_BYTES in candidate:
                for size in _FALLBACK_MESSAGE_BYTES:
                    if size < int(config[MAX_MESSAGE_BYTES]):
                        yield candidate | {MAX_MESSAGE_BYTES: str(size)}
                yield {key: value for key, value in candidate.items() if key != MAX_MESSAGE_BYTES}
