"""The routes under /api/v1/deliveries."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Path, Query
from starlette.responses import Response

from thalweg_core.pagination import NonNegativeInt, Pagination, decode_cursor
from thalweg_http.authorization import READ, WRITE, Authorizer, Permission, Principal
from thalweg_http.pagination import DEFAULT_TAKE, Cursor, Take
from thalweg_http.parameters import parse_uuid_parameter
from thalweg_http.typed_routes import create_router
from thalweg_infra.clickhouse.tables.deliveries import DeliveryFilter
from thalweg_infra.deduplication.index import IndexedDelivery
from thalweg_ingest.delivery_status import DeliveryStatusService
from thalweg_ingest.response_models import Delivery, DeliveryPage, DeliveryStatus, Receipt
from thalweg_schemas.limits import MAX_LABEL_CHARACTERS
from thalweg_schemas.rows.events import DeliveryState

_READ_STATUS = Permission(("read", "write"), "viewer")  # a producer polls with its write-only token
_READ_RAW_BODY = Permission(("read",), "administrator")  # a raw body can contain credentials
_MAX_OFFSET = 2**62

DeliveryIdPath = Annotated[str, Path(alias="id", json_schema_extra={"format": "uuid"})]


class _DeliveryCursor(msgspec.Struct):
    before: NonNegativeInt  # the log offset of the last delivery of the previous page


def create_delivery_router(authorizer: Authorizer, status_service: DeliveryStatusService) -> APIRouter:
    router = create_router(prefix="/api/v1/deliveries", tags=["deliveries"])

    async def get_delivery(principal: Principal, delivery_id: str) -> IndexedDelivery:
        return await status_service.get_delivery(principal.workspace, parse_uuid_parameter("id", delivery_id))

    def has_administrator_role(principal: Principal) -> bool:
        return authorizer.has_role(principal.token, principal.workspace.name, _READ_RAW_BODY.min_role)

    @router.get("", summary="List deliveries, newest first")
    async def list_deliveries(
        principal: Annotated[Principal, Depends(authorizer.require_permission(READ))],
        state: DeliveryState | None = None,
        provider_key: Annotated[str | None, Query(min_length=1, max_length=MAX_LABEL_CHARACTERS)] = None,
        take: Take = DEFAULT_TAKE,
        cursor: Cursor = None,
    ) -> DeliveryPage:
        max_offset = _MAX_OFFSET if cursor is None else decode_cursor(cursor, _DeliveryCursor).before - 1
        delivery_filter = DeliveryFilter(principal.workspace.name, state, provider_key)
        summaries, total_count = await status_service.list_deliveries(
            principal.workspace.partition, delivery_filter, max_offset, take + 1
        )
        next_cursor = _DeliveryCursor(summaries[take - 1].offset) if len(summaries) > take else None
        is_administrator = has_administrator_role(principal)
        return DeliveryPage(
            [
                Delivery.from_summary(summary, is_administrator=is_administrator)
                for summary in summaries[:take]
            ],
            Pagination.from_cursor(next_cursor, total_count),
        )

    @router.get("/{id}", name="delivery_status", summary="Get the status of a delivery")
    async def get_delivery_status(
        principal: Annotated[Principal, Depends(authorizer.require_permission(_READ_STATUS))],
        delivery_id: DeliveryIdPath,
        wait: Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the projector.")] = 0,
    ) -> DeliveryStatus:
        detail = await status_service.wait_for_detail(await get_delivery(principal, delivery_id), wait)
        return DeliveryStatus.from_detail(detail, is_administrator=has_administrator_role(principal))

    @router.get(
        "/{id}/raw",
        name="raw_delivery",
        summary="Get the original body of a delivery",
        responses={200: {"content": {"application/json": {}, "application/x-ndjson": {}}}},
    )
    async def get_raw_delivery(
        principal: Annotated[Principal, Depends(authorizer.require_permission(_READ_RAW_BODY))],
        delivery_id: DeliveryIdPath,
    ) -> Response:
        delivery = await get_delivery(principal, delivery_id)
        media_type = "application/x-ndjson" if delivery.envelope.framing == "lines" else "application/json"
        headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        return Response(await status_service.read_body(delivery), headers=headers, media_type=media_type)

    @router.post("/{id}/resubmit", name="resubmit", status_code=202, summary="Resubmit the rejected items")
    async def resubmit_delivery(
        principal: Annotated[Principal, Depends(authorizer.require_permission(WRITE))],
        delivery_id: DeliveryIdPath,
    ) -> Receipt:
        delivery = await get_delivery(principal, delivery_id)
        return await status_service.resubmit_rejected_items(principal.workspace, delivery)

    return router
