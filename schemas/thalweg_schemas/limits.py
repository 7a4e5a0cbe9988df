"""The API's size limits, and the Kafka record sizes that follow from them."""

from typing import NamedTuple

MIB = 1024 * 1024

MAX_BODY_BYTES = 8 * MIB
MAX_ITEMS = 10_000  # per delivery
MAX_DEPTH = 200  # of JSON nesting
MAX_IDEMPOTENCY_KEY_CHARACTERS = 600
MAX_LABEL_CHARACTERS = 500  # of a connector, a provider or a user
MAX_PAGE_BYTES = 16 * MIB
MAX_PAGE_ITEMS = 1_000

# A served event repeats its producer as `actor`, and a mask can be longer than the value it replaces.
MAX_EVENT_BYTES = 23 * MIB

# Kafka counts headers and framing too.
MAX_DELIVERY_RECORD_BYTES = MAX_BODY_BYTES + MIB
MAX_EVENT_RECORD_BYTES = MAX_EVENT_BYTES + MIB

# The lowest `max.message.bytes` that Thalweg starts with. Kafka's default is 1,048,588.
MIN_RECORD_BYTES = 1_000_000
# An upper bound on a record's key, headers and framing, and on what a codec adds to incompressible bytes.
RECORD_OVERHEAD_BYTES = 64 * 1024
_SERVED_FIELDS_BYTES = 64 * 1024  # for the fields that the projector adds to an event


class SizeLimits(NamedTuple):
    max_body_bytes: int = MAX_BODY_BYTES
    max_event_bytes: int = MAX_EVENT_BYTES


def derive_size_limits(delivery_record_bytes: int, event_record_bytes: int) -> SizeLimits:
    """Return the limits for the given `max.message.bytes` of the `deliveries` and `events` topics."""
    max_event_bytes = min(MAX_EVENT_BYTES, event_record_bytes - RECORD_OVERHEAD_BYTES)
    max_body_bytes = min(
        MAX_BODY_BYTES, delivery_record_bytes - RECORD_OVERHEAD_BYTES, max_event_bytes - _SERVED_FIELDS_BYTES
    )
    return SizeLimits(max_body_bytes, max_event_bytes)
