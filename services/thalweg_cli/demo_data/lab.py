"""A liquid handler dilutes eight samples in one run, and assays them in the next. A barcode links them."""

import random
import uuid
from datetime import datetime, timedelta
from typing import Any

JsonObject = dict[str, Any]

_ROWS = "ABCDEFGH"
_DILUTION_COUNT = 4


class Run:
    def __init__(self, name: str, start: datetime, labware: dict[str, JsonObject]) -> None:
        self.id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"urn:thalweg:demo:{name}:{start.isoformat()}"))
        self.snapshot = {"protocol": name, "labware_context": labware}
        self.phases: list[list[JsonObject]] = []
        self._now, self._phase = start, ""

    def begin_phase(self, phase: str) -> None:
        self._phase = phase
        self.phases.append([])

    def transfer_liquid(self, sources: list[str], targets: list[str], volume_ul: int) -> None:
        """Record a multichannel transfer with fresh tips: one channel per source."""
        self.record_event("audit", "pick_up_tips", extras={"channels": list(range(len(sources)))})
        for channel, source in enumerate(sources):
            self._record_movement("aspirate", source, f"channel:{channel}", volume_ul)
        for channel, target in enumerate(targets):
            self._record_movement("dispense", f"channel:{channel}", target, volume_ul)
        self.record_event("audit", "drop_tips")

    def record_event(self, kind: str, operation: str, **fields: JsonObject) -> None:
        self._now += timedelta(seconds=1.5)
        common_fields = {"type": kind, "operation": operation, "timestamp": self._now.isoformat()}
        self.phases[-1].append(common_fields | {"actor": "demo-robot", "phaseId": self._phase} | fields)

    def _record_movement(self, operation: str, source: str, target: str, volume_ul: int) -> None:
        entities = {"inputs": {"entity_id": source}, "outputs": {"entity_id": target}}
        self.record_event("lineage", operation, **entities, extras={"volume_ul": volume_ul})


def get_assay_barcode(start: datetime) -> str:
    return f"ASY-{start:%y%m%d}"


def generate_protocol_runs(start: datetime) -> list[Run]:
    rng, dilution_plate = random.Random(start.isoformat()), _create_plate(f"DIL-{start:%y%m%d}")
    tubes = {"type": "tube_rack", "rows": 8, "columns": 1, "barcode": f"SMP-{start:%y%m%d}"}
    trough = {"type": "reservoir", "rows": 1, "columns": 1}

    dilution = Run("Serial dilution", start, {"samples": tubes, "buffer": trough, "plate": dilution_plate})
    dilution.begin_phase("scan")
    for labware in ("samples", "plate"):
        dilution.record_event("identification", "scan_barcode", inputs={"entity_id": labware})
    dilution.begin_phase("buffer")
    for column in range(1, _DILUTION_COUNT + 1):
        dilution.transfer_liquid(["buffer:A1"] * len(_ROWS), _list_column_wells("plate", column), 180)
    dilution.begin_phase("dilute")
    dilution.transfer_liquid(_list_column_wells("samples", 1), _list_column_wells("plate", 1), 20)
    for column in range(1, _DILUTION_COUNT):
        dilution.transfer_liquid(
            _list_column_wells("plate", column), _list_column_wells("plate", column + 1), 20
        )

    assay_labware = {
        "source": dilution_plate,
        "dye": trough,
        "assay": _create_plate(get_assay_barcode(start)),
    }
    assay = Run("Fluorescence assay", start + timedelta(hours=2), assay_labware)
    assay.begin_phase("stamp")
    for column in range(1, _DILUTION_COUNT + 1):
        assay.transfer_liquid(["dye:A1"] * len(_ROWS), _list_column_wells("assay", column), 95)
        assay.transfer_liquid(_list_column_wells("source", column), _list_column_wells("assay", column), 5)
    assay.begin_phase("read")
    intensities = [rng.uniform(20_000, 60_000) for _ in _ROWS]
    for column in range(1, _DILUTION_COUNT + 1):
        for well, intensity in zip(_list_column_wells("assay", column), intensities, strict=True):
            reading = round(intensity / 10 ** (column - 1) + rng.uniform(8, 14), 1)
            assay.record_event(
                "measurement", "read_fluorescence", inputs={"entity_id": well}, extras={"rfu": reading}
            )
    return [dilution, assay]


def _create_plate(barcode: str) -> JsonObject:
    return {"type": "plate", "rows": 8, "columns": 12, "barcode": barcode}


def _list_column_wells(labware: str, column: int) -> list[str]:
    return [f"{labware}:{row}{column}" for row in _ROWS]
