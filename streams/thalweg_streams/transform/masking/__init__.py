"""Masking of credentials in events and snapshots. The result depends on the arguments alone."""

from typing import Any, Protocol

from thalweg_schemas.records.control import MaskingRules
from thalweg_streams.transform.issues import ValidationReport
from thalweg_streams.transform.masking.version1 import Version1Masker
from thalweg_streams.transform.masking.version2 import Version2Masker


class Masker(Protocol):
    """`encoded` is the value as `lossless_json` encodes it, where no escape sequence hides a keyword."""

    def mask_openlineage_event(self, event: dict[str, Any], encoded: bytes, report: ValidationReport) -> bool:
        """Mask `event` in place, and return whether anything was masked."""

    def mask_document(self, document: Any, encoded: bytes, report: ValidationReport) -> tuple[Any, bool]:
        """Return the masked lab event or snapshot, and whether anything was masked. May modify `document`."""


def create_masker(rules_version: int, rules: MaskingRules, identity_key: bytes) -> Masker:
    """Return the masker of one workspace. It compiles the patterns of `rules`, so callers cache it.

    `identity_key` is the workspace's secret HMAC key, which keeps masked names distinct.
    """
    return Version1Masker() if rules_version == 1 else Version2Masker(rules, identity_key)
