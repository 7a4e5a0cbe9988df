"""The transfers between lab entities in one run."""

import re
from collections import Counter
from typing import Any, NamedTuple

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import events, snapshots
from thalweg_schemas import lossless_json
from thalweg_schemas.labware import extract_barcodes
from thalweg_schemas.limits import MAX_PAGE_BYTES
from thalweg_schemas.rows.events import Watermark
from thalweg_schemas.timestamps import parse_timestamp

BARCODE_NAMESPACE = "barcode"

Entity = tuple[str, str]  # (namespace, name); the namespace is a run id or BARCODE_NAMESPACE
EntityVersion = tuple[Entity, int]  # (entity, number of earlier tip changes); only a channel has several

_TIP_CHANGE_PATTERN = re.compile(
    r"(pickup|drop|discard|return|eject|change)tips?|tip(pickup|drop|discard|return|eject|change)"
)
_CHANNEL_LABWARE = "channel"
_ALL_CHANNELS = ""  # not a valid entity id
_MAX_EVENTS_PER_QUERY = 10_000


class Transfer(NamedTuple):
    order: tuple[int, int]  # (time_ns, sequence)
    source: EntityVersion
    target: EntityVersion
    event_id: str
    run_id: str
    operation: str


class LabRun:
    """Derives `transfers`, in time order, from a run's events. `barcodes` maps labware names to barcodes."""

    def __init__(self, run_id: str, barcodes: dict[str, str], lab_events: list[dict[str, Any]]) -> None:
        self.id = run_id
        self.transfers: list[Transfer] = []
        self.local_names: dict[Entity, set[str]] = {}  # the entity ids that the events use for each entity
        self._barcodes = barcodes
        self._tip_change_counts: Counter[str] = Counter()  # by channel, or under _ALL_CHANNELS
        for order, event in sorted(
            ((_get_order(event), event) for event in lab_events), key=lambda pair: pair[0]
        ):
            self._apply_event(order, event)

    def resolve_entity(self, entity_id: str) -> Entity:
        """Return the entity under its barcode if its labware has one, otherwise in this run's namespace."""
        labware, separator, position = entity_id.rpartition(":")
        if entity_id in self._barcodes:
            return BARCODE_NAMESPACE, self._barcodes[entity_id]
        if separator and labware in self._barcodes:
            return BARCODE_NAMESPACE, f"{self._barcodes[labware]}:{position}"
        return self.id, entity_id

    def _apply_event(self, order: tuple[int, int], event: dict[str, Any]) -> None:
        source_ids, target_ids = (
            _extract_entity_ids(event.get("inputs")),
            _extract_entity_ids(event.get("outputs")),
        )
        versions = {entity_id: self._get_current_version(entity_id) for entity_id in source_ids + target_ids}
        for entity_id, (entity, _) in versions.items():
            self.local_names.setdefault(entity, set()).add(entity_id)
        if _is_tip_change(event["operation"]):
            channels = [entity_id for entity_id in versions if _is_channel(entity_id)]
            self._tip_change_counts.update(channels or _extract_extras_channels(event) or [_ALL_CHANNELS])
        else:
            self.transfers += [
                Transfer(
                    order, versions[source_id], versions[target_id], event["id"], self.id, event["operation"]
                )
                for source_id in source_ids
                for target_id in target_ids
                if source_id != target_id
            ]

    def _get_current_version(self, entity_id: str) -> EntityVersion:
        counts = self._tip_change_counts
        version = counts[entity_id] + counts[_ALL_CHANNELS] if _is_channel(entity_id) else 0
        return self.resolve_entity(entity_id), version


async def load_lab_run(clickhouse: ClickHouse, watermark: Watermark, run_id: str) -> LabRun:
    """Read all events of the run, and the barcodes of its latest snapshot. An unknown run is empty."""
    snapshot = await snapshots.get_latest_snapshot(clickhouse, watermark, run_id)
    event_filter, position, has_more = events.EventFilter(watermark.workspace, run_id), 0, True
    lab_events: list[dict[str, Any]] = []
    while has_more:
        page, has_more = await events.read_page(
            clickhouse, event_filter, position, watermark.event_count, _MAX_EVENTS_PER_QUERY, MAX_PAGE_BYTES
        )
        lab_events += (lossless_json.decode(event.body) for event in page)
        position = page[-1].position if page else position
    barcodes = extract_barcodes(lossless_json.decode(snapshot[1])) if snapshot else {}
    return LabRun(run_id, barcodes, lab_events)


def _get_order(event: dict[str, Any]) -> tuple[int, int]:
    timestamp = parse_timestamp(event["timestamp"])
    return timestamp.nanoseconds if timestamp else 0, int(event["sequence"])


def _extract_entity_ids(inputs_or_outputs: dict[str, Any] | None) -> list[str]:
    values = _to_list((inputs_or_outputs or {}).get("entity_id"))
    return [value for value in values if isinstance(value, str) and value]


def _extract_extras_channels(event: dict[str, Any]) -> list[str]:
    extras = event.get("extras") or {}
    numbers = _to_list(extras.get("channels", extras.get("channel")))
    return [f"{_CHANNEL_LABWARE}:{number}" for number in numbers if number is not None]


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_channel(entity_id: str) -> bool:
    return entity_id.rpartition(":")[0] == _CHANNEL_LABWARE


def _is_tip_change(operation: str) -> bool:
    return _TIP_CHANGE_PATTERN.fullmatch(re.sub("[^a-z]", "", operation.lower())) is not None
