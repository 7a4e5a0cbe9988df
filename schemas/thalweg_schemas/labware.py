"""Parsing of the `labware_context` of a snapshot."""

from typing import Any


def extract_barcodes(labware_context: dict[str, Any]) -> dict[str, str]:
    """Return the barcodes by labware name, omitting labware without a non-empty string or integer barcode."""
    barcodes = {
        name: labware.get("barcode") for name, labware in labware_context.items() if isinstance(labware, dict)
    }
    return {
        name: str(barcode)
        for name, barcode in barcodes.items()
        if type(barcode) in (str, int) and barcode != ""
    }
