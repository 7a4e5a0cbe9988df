"""Rejections by a broker that only the operator can resolve."""

from thalweg_infra.errors import ConfigurationError


class MissingAclError(ConfigurationError):
    def __init__(self, operation: str, resource_type: str, name: str) -> None:
        super().__init__(f"Kafka denied access: Thalweg needs the ACL {operation} on {resource_type} {name}.")


class RecordTooLargeError(ConfigurationError):
    def __init__(self, topic: str) -> None:
        super().__init__(f"A record exceeds max.message.bytes of the Kafka topic {topic}: raise that limit.")


class TopicConfigRejectedError(ConfigurationError):
    """The broker does not create a topic with the requested config."""
