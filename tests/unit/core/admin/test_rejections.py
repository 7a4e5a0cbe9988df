import asyncio
import uuid

import pytest

from thalweg_core.admin import rejections
from thalweg_core.errors import ConflictError
from thalweg_infra.errors import UnavailableError
from thalweg_schemas.records.control import RejectionDecision

DELIVERY_ID = uuid.UUID(int=1)
OFFSET = 7


@pytest.fixture
def reject_delivery(control, settings, monkeypatch):
    monkeypatch.setattr(rejections, "_find_unprojected_offset", lambda *_: OFFSET)
    return lambda timeout_seconds: rejections.reject_delivery(
        control,
        settings,
        "lab",
        DELIVERY_ID,
        reason="too large",
        actor="ada",
        timeout_seconds=timeout_seconds,
    )


def list_statuses(control):
    return [summary.status for summary in rejections.list_rejections(control.state)]


def test_timeout_leaves_one_pending_request_and_no_listener(control, reject_delivery):
    for _ in range(2):
        with pytest.raises(UnavailableError):
            asyncio.run(reject_delivery(0))
    (request,) = control.records
    assert (request.delivery_id, request.partition, request.offset) == (str(DELIVERY_ID), 1, OFFSET)
    assert (list_statuses(control), control.change_listeners) == (["requested"], [])


def test_applied_decision_ends_wait(control, reject_delivery):
    async def decide_during_wait():
        with pytest.raises(UnavailableError):
            await reject_delivery(0)
        await asyncio.gather(reject_delivery(10), control.write(RejectionDecision(str(DELIVERY_ID), True)))

    asyncio.run(decide_during_wait())
    assert list_statuses(control) == ["rejected"]


def test_already_committed_delivery_raises_conflict(control, reject_delivery):
    control.state.apply(RejectionDecision(str(DELIVERY_ID), False))
    with pytest.raises(ConflictError):
        asyncio.run(reject_delivery(10))
    assert list_statuses(control) == ["already projected"]
