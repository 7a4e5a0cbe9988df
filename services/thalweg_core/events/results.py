"""The results of event queries. Class names are the schema names in the OpenAPI document.

Stored JSON is a `Raw` field, so that it is returned byte for byte without being parsed.
"""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from thalweg_core.documented_types import documented_as
from thalweg_core.pagination import Pagination


class Event(Struct, rename="camel", kw_only=True, gc=False):
    """A stored event. A lab event also has any other fields that its producer sent."""

    id: str
    sequence: str
    run_id: str | UnsetType | None = UNSET
    workflow_id: str | UnsetType | None = UNSET
    phase_id: str | UnsetType | None = UNSET
    step_id: str | UnsetType | None = UNSET
    type: str
    operation: str
    actor: str | UnsetType | None = UNSET
    version: str | UnsetType | None = UNSET
    timestamp: str
    inputs: dict[str, Any] | UnsetType | None = UNSET
    outputs: dict[str, Any] | UnsetType | None = UNSET
    extras: dict[str, Any] | UnsetType | None = UNSET
    delivery_id: str
    created_at: str


class EventPage(Struct, gc=False):
    data: list[Annotated[Raw, documented_as(Event)]]
    pagination: Pagination


class Snapshot(Struct, rename="camel", gc=False):
    """The latest snapshot of a run."""

    run_id: str
    snapshot: Raw


class SnapshotPage(Struct, gc=False):
    data: list[Snapshot]
    pagination: Pagination


class RunWorkspace(Snapshot):
    """The latest snapshot of a run, or null if it has none, and the labware in that snapshot."""

    labware_context: Annotated[Raw, Meta(extra_json_schema={"type": "object", "additionalProperties": True})]
