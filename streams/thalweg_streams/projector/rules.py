"""The control plane's inputs to projection. They are immutable, so a replay gets the same rules."""

from thalweg_infra.control_plane.state import ControlState
from thalweg_schemas.records.control import RejectionRequest
from thalweg_schemas.records.delivery import Envelope
from thalweg_schemas.sequences import SequenceMap
from thalweg_streams.transform.masking import Masker, create_masker


class ProjectionRules:
    def __init__(self, state: ControlState) -> None:
        self._state = state
        self._maskers: dict[tuple[str, int, int], Masker] = {}

    def get_sequence_map(self) -> SequenceMap:
        return SequenceMap(self._state.sequence_jumps)

    def has_rules(self, envelope: Envelope) -> bool:
        """Return False while the control state lacks a record that the ingest process had read."""
        revision = self._state.get_masking_revision(envelope.workspace)
        return envelope.workspace in self._state.workspaces and revision >= envelope.rules.masking_revision

    def get_masker(self, envelope: Envelope) -> Masker:
        """Return the masker for `envelope.rules`. Requires `has_rules(envelope)`."""
        workspace, version, revision = key = (
            envelope.workspace,
            envelope.rules.version,
            envelope.rules.masking_revision,
        )
        if (masker := self._maskers.get(key)) is None:
            identity_key = self._state.workspaces[workspace].creation_id.encode()
            rules = self._state.get_masking_rules(workspace, revision)
            masker = self._maskers[key] = create_masker(version, rules, identity_key)
        return masker

    def find_rejection(self, delivery_id: str) -> RejectionRequest | None:
        """Return the operator's request to reject `delivery_id`, if a projector has applied it."""
        is_applied = self._state.rejection_decisions.get(delivery_id)
        return self._state.rejection_requests[delivery_id] if is_applied else None
