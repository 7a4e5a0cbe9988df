"""Rejecting a delivery that the projector cannot commit. This is the operator's last resort."""

import asyncio
import uuid
from typing import Literal, NamedTuple

from thalweg_core.admin.labels import validate_labels
from thalweg_core.admin.workspaces import get_workspace
from thalweg_core.errors import ConflictError
from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.errors import UnavailableError
from thalweg_infra.settings import Settings
from thalweg_schemas.records.control import RejectionRequest, Workspace
from thalweg_schemas.timestamps import get_current_time_ms
lazy from thalweg_infra.control_plane.client import ControlPlane
lazy from thalweg_infra.kafka.admin import KafkaAdmin
lazy from thalweg_infra.kafka.offset_reader import read_records
lazy from thalweg_schemas.records.delivery import parse_envelope

RejectionStatus = Literal["requested", "rejected", "already projected"]

_STATUS_BY_DECISION: dict[bool | None, RejectionStatus] = {
    None: "requested",
    True: "rejected",
    False: "already projected",
}


class RejectionSummary(NamedTuple):
    request: RejectionRequest
    status: RejectionStatus


async def reject_delivery(
    control: ControlPlane,
    settings: Settings,
    workspace: str,
    delivery_id: uuid.UUID,
    *,
    reason: str,
    actor: str,
    timeout_seconds: float,
) -> None:
    """Request the rejection, unless it is already requested, and block until a projector has applied it.

    Raises InvalidArgumentError, WorkspaceNotFoundError, ConflictError if the delivery is not waiting for the
    projector, or UnavailableError after `timeout_seconds`. After a timeout, the request remains pending.
    """
    validate_labels(reason=reason)
    target, canonical_id = get_workspace(control.state, workspace), str(delivery_id)
    if canonical_id not in control.state.rejection_requests:
        offset = await asyncio.to_thread(_find_unprojected_offset, settings, target, canonical_id)
        await control.write(
            RejectionRequest(
                workspace, canonical_id, target.partition, offset, reason, actor, get_current_time_ms()
            )
        )
    if not await _wait_for_decision(control, canonical_id, timeout_seconds):
        raise ConflictError(
            f"The projector had already committed delivery {delivery_id}, so it was not rejected."
        )


def list_rejections(state: ControlState) -> list[RejectionSummary]:
    """Return every rejection request, oldest first."""
    return [
        RejectionSummary(request, _STATUS_BY_DECISION[state.rejection_decisions.get(request.delivery_id)])
        for request in state.rejection_requests.values()
    ]


async def _wait_for_decision(control: ControlPlane, delivery_id: str, timeout_seconds: float) -> bool:
    """Return whether a projector applied the rejection."""
    state_changed = asyncio.Event()
    control.change_listeners.append(state_changed.set)
    try:
        async with asyncio.timeout(timeout_seconds):
            while delivery_id not in control.state.rejection_decisions:
                state_changed.clear()
                await state_changed.wait()
    except TimeoutError:
        raise UnavailableError(
            f"No projector applied the request within {timeout_seconds:g} s. It remains pending: "
            "start the projector, or restart it if it hangs, and repeat the request to wait again."
        ) from None
    finally:
        control.change_listeners.remove(state_changed.set)
    return control.state.rejection_decisions[delivery_id]


def _find_unprojected_offset(settings: Settings, workspace: Workspace, delivery_id: str) -> int:
    kafka_admin, topic, partition = KafkaAdmin(settings), settings.deliveries_topic, workspace.partition
    start_offset = kafka_admin.fetch_committed_offsets(settings.projector_group, topic)[partition]
    end_offset = kafka_admin.fetch_end_offsets(topic)[partition]
    for record in read_records(settings, topic, partition, end_offset, start_offset):
        envelope = parse_envelope(record.headers)
        if envelope and (envelope.workspace, envelope.id) == (workspace.name, delivery_id):
            return record.offset
    raise ConflictError(
        f"Delivery {delivery_id} of workspace {workspace.name} is not waiting for the projector. "
        "Only a delivery in the state `accepted` can be rejected."
    )
