"""The liveness, readiness and metrics routes that every role serves."""

from typing import Literal

import msgspec
from fastapi import APIRouter, Request
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.responses import Response

from thalweg_http.authorization import require_scope
from thalweg_http.service import Context, Service, check_ready
from thalweg_http.typed_routes import create_router


class Liveness(msgspec.Struct):
    status: Literal["ok"]


class Readiness(msgspec.Struct):
    status: Literal["ready"]


def create_health_router(context: Context, services: list[Service]) -> APIRouter:
    router = create_router(tags=["operations"])
    authorizer, worker_group = context.authorizer, context.worker_group

    @router.get("/healthz", name="health", summary="Check that the process is alive")
    async def get_liveness() -> Liveness:
        return Liveness("ok")

    @router.get("/readyz", name="readiness", summary="Check that the server can handle requests")
    async def get_readiness() -> Readiness:
        await (worker_group.require_ready() if worker_group else check_ready(context, services))
        return Readiness("ready")

    @router.get(
        "/metrics",
        name="metrics",
        summary="Get Prometheus metrics",
        response_class=Response,
        responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
        openapi_extra={"security": [{"HTTPBearer": []}]},
    )
    async def get_metrics(request: Request) -> Response:
        token = await authorizer.authenticate_request(request)
        require_scope(token, ("metrics",))
        workspaces = [context.control.state.workspaces[name] for name in authorizer.get_roles(token)]
        scrape_registry = CollectorRegistry()
        for service in services:
            await service.collect_metrics(scrape_registry, workspaces)
        process_registry = await worker_group.collect_metrics() if worker_group else context.metrics
        exposition = generate_latest(process_registry) + generate_latest(scrape_registry)
        return Response(exposition, media_type=CONTENT_TYPE_LATEST)

    return router
