"""The routes that accept events and snapshots."""

import functools
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from starlette.responses import Response

from thalweg_http.service import RawAsgiHandler
from thalweg_http.typed_routes import create_router
from thalweg_ingest.handler import IngestHandler
from thalweg_ingest.response_models import BatchReceipt, Receipt
from thalweg_schemas.limits import MAX_IDEMPOTENCY_KEY_CHARACTERS, MAX_LABEL_CHARACTERS
from thalweg_schemas.records.delivery import DeliveryKind


class _Route(NamedTuple):
    method: str
    path: str
    summary: str
    body_schema: dict[str, Any]


_OBJECT_SCHEMA = {"type": "object"}
_ARRAY_SCHEMA = {"type": "array", "items": {}}  # an invalid item fails by itself, not the whole request
_ROUTES: dict[DeliveryKind, _Route] = {
    "event": _Route("POST", "/api/v1/lineage", "Send one OpenLineage event", _OBJECT_SCHEMA),
    "batch": _Route("POST", "/api/v1/lineage/batch", "Send a batch of OpenLineage events", _ARRAY_SCHEMA),
    "lab": _Route(
        "POST",
        "/v1/runs/{runId}/lineage/events",
        "Send lab events",
        {"anyOf": [_OBJECT_SCHEMA, _ARRAY_SCHEMA]},
    ),
    "snapshot": _Route("PUT", "/v1/runs/{runId}/lineage/workspace", "Set a run's workspace snapshot", {}),
}


def create_raw_asgi_routes(handler: IngestHandler) -> dict[str, RawAsgiHandler]:
    """Return the handlers of the OpenLineage routes, which bypass FastAPI, by path."""
    kinds: tuple[DeliveryKind, ...] = ("event", "batch")
    return {_ROUTES[kind].path: functools.partial(handler.handle_request, kind) for kind in kinds}


def create_event_router(handler: IngestHandler) -> APIRouter:
    """Return all four routes. The raw ASGI ones are included for OpenAPI and for 405 responses."""
    router = create_router(tags=["ingest"])
    for kind in _ROUTES:
        _add_route(router, handler, kind)
    return router


def _add_route(router: APIRouter, handler: IngestHandler, kind: DeliveryKind) -> None:
    async def send_delivery(request: Request) -> Response:
        return await handler.handle_request(kind, request.scope, request.receive)

    route = _ROUTES[kind]
    router.add_api_route(
        route.path,
        send_delivery,
        methods=[route.method],
        name=f"send_{kind}",
        summary=route.summary,
        status_code=200 if kind == "batch" else 202,
        response_model=BatchReceipt if kind == "batch" else Receipt,
        openapi_extra=_describe_request(kind),
    )


def _describe_request(kind: DeliveryKind) -> dict[str, Any]:
    """Return the OpenAPI parameters and body, which FastAPI cannot derive: the handler parses them itself."""
    label_schema = {"type": "string", "minLength": 1, "maxLength": MAX_LABEL_CHARACTERS}
    key_schema = label_schema | {"maxLength": MAX_IDEMPOTENCY_KEY_CHARACTERS}
    parameters: list[dict[str, Any]] = [
        *(
            {"name": name, "in": "query", "schema": label_schema}
            for name in ("workspace_id", "connector_id", "provider_key")
        ),
        {"name": "Idempotency-Key", "in": "header", "schema": key_schema},
    ]
    if kind in ("lab", "snapshot"):
        uuid_schema = {"type": "string", "format": "uuid"}
        parameters.append({"name": "runId", "in": "path", "required": True, "schema": uuid_schema})
    request_body = {"required": True, "content": {"application/json": {"schema": _ROUTES[kind].body_schema}}}
    if kind == "batch":
        # Not a key of `content`, because openapi-python-client warns about this media type.
        request_body["description"] = "A JSON array, or one event per line as `application/x-ndjson`."
    return {"parameters": parameters, "requestBody": request_body, "security": [{"HTTPBearer": []}]}
