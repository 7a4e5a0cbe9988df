"""The route that `thalweg status` and the UI's status page read."""

from typing import Annotated

from fastapi import APIRouter, Depends

from thalweg_http.authorization import READ, Authorizer, Principal
from thalweg_http.typed_routes import create_router
from thalweg_ingest.pipeline_status import PipelineMonitor
from thalweg_ingest.response_models import Status


def create_status_router(authorizer: Authorizer, monitor: PipelineMonitor) -> APIRouter:
    router = create_router(tags=["operations"])

    @router.get("/api/v1/status", name="status", summary="Get a workspace's lag and producers")
    async def get_status(
        principal: Annotated[Principal, Depends(authorizer.require_permission(READ))],
    ) -> Status:
        return await monitor.fetch_status(principal.workspace)

    return router
