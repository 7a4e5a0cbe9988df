"""Served events. A record of the `events` topic has the workspace as its key and the event as its value."""

import msgspec

from thalweg_schemas.records.format_versions import FORMAT_HEADER

EVENT_FORMAT_VERSION = 1

SEQUENCE_HEADER = "sequence"
PREVIOUS_SEQUENCE_HEADER = "previous_sequence"  # 0 on a workspace's first event

# Set by Thalweg. All other fields of a lab event are served as they were sent.
ASSIGNED_FIELDS = ("id", "sequence", "runId", "deliveryId", "createdAt")

_FORMAT_VALUE = b"%d" % EVENT_FORMAT_VERSION
_ABSENT = msgspec.Raw()


class _DatasetList(msgspec.Struct, gc=False):
    datasets: msgspec.Raw


class _OriginalEvent(msgspec.Struct, gc=False):
    eventTime: msgspec.Raw
    job: msgspec.Raw = _ABSENT
    dataset: msgspec.Raw = _ABSENT


class _ServedEvent(msgspec.Struct, gc=False):
    extras: msgspec.Raw
    inputs: _DatasetList | None = None
    outputs: _DatasetList | None = None


_decode_served_event = msgspec.json.Decoder(_ServedEvent).decode
_decode_original_event = msgspec.json.Decoder(_OriginalEvent).decode


def build_event_headers(sequence: int, previous_sequence: int) -> list[tuple[str, bytes]]:
    return [
        (SEQUENCE_HEADER, b"%d" % sequence),
        (PREVIOUS_SEQUENCE_HEADER, b"%d" % previous_sequence),
        (FORMAT_HEADER, _FORMAT_VALUE),
    ]


def reconstruct_original_event(event: bytes | msgspec.Raw) -> bytes | None:
    """Return the served `event` as its producer sent it, with credentials masked, or None for a lab event."""
    try:
        served = _decode_served_event(event)
        original = _decode_original_event(served.extras)
    except msgspec.ValidationError:
        return None
    if not (original.job or original.dataset):
        return None
    parts: list[bytes | memoryview | msgspec.Raw] = [memoryview(served.extras)[:-1]]
    for key, dataset_list in (b',"inputs":', served.inputs), (b',"outputs":', served.outputs):
        if dataset_list is not None:
            parts += key, dataset_list.datasets
    return b"".join([*parts, b"}"])
