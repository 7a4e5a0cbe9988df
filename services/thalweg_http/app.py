"""The ASGI application that serves the routes of one or more roles."""

import asyncio
from collections.abc import Awaitable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from thalweg_core.errors import DomainError
from thalweg_http.errors import ApiError, ErrorEnvelope, to_error_response
from thalweg_http.health_routes import create_health_router
from thalweg_http.request_logging import RAW_ROUTE_PATH, RESPONSE_STARTED, with_request_logging
from thalweg_http.service import Context, Service
from thalweg_http.typed_routes import add_response_schemas
from thalweg_infra.errors import ConfigurationError, UnavailableError

_EXPECTED_ERROR_TYPES = (
    ApiError,
    DomainError,
    UnavailableError,
    ConfigurationError,
    RequestValidationError,
    HTTPException,
)


class _TypedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            add_response_schemas(super().openapi(), self, ErrorEnvelope)
        return super().openapi()


def build_app(context: Context, services: list[Service]) -> ASGIApp:
    """Return an application that sends raw ASGI routes to their handlers, and the others to FastAPI."""
    api = _build_api(context, services)
    raw_routes = {path: handler for service in services for path, handler in service.raw_asgi_routes.items()}

    @_with_error_responses
    async def handle_raw_route(scope: Scope, receive: Receive, send: Send) -> None:
        scope[RAW_ROUTE_PATH] = scope["path"]
        response = await raw_routes[scope["path"]](scope, receive)
        await response(scope, receive, send)

    def dispatch_request(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        app = handle_raw_route if scope["method"] == "POST" and scope["path"] in raw_routes else api
        return app(scope, receive, send)

    return with_request_logging(dispatch_request, context.metrics)


def _build_api(context: Context, services: list[Service]) -> FastAPI:
    api = _TypedApi(
        title="Thalweg",
        version=version("thalweg"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={status: {"description": "The request failed."} for status in ("4XX", "5XX")},
    )
    for error_type in _EXPECTED_ERROR_TYPES:
        api.add_exception_handler(error_type, _handle_expected_error)
    api.add_middleware(_with_error_responses)
    for router in (*(service.router for service in services), create_health_router(context, services)):
        api.include_router(router)
    return api


def _with_error_responses(app: ASGIApp) -> ASGIApp:
    # Starlette's catch-all handler re-raises the exception, and uvicorn then closes the connection.
    async def catch_errors(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except Exception as error:
            await to_error_response(error)(scope, receive, send)
        except asyncio.CancelledError:
            # Shutdown. uvicorn would respond with 500, which a producer may treat as not retriable.
            if RESPONSE_STARTED in scope:
                raise
            await to_error_response(UnavailableError("This server is stopping."))(scope, receive, send)

    return catch_errors


async def _handle_expected_error(request: Request, error: Exception) -> Response:
    headers = {}
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        error = ApiError(
            "validation_error", f"`{first_error['loc'][-1]}` is not valid. {first_error['msg']}."
        )
    elif isinstance(error, HTTPException):
        headers = dict(error.headers or {})
        if error.status_code == 405:
            error = ApiError("method_not_allowed", f"This route does not allow the method {request.method}.")
        else:
            error = ApiError("not_found", "No route matches this path. `/openapi.json` lists the routes.")
    is_read_route = request.method == "GET" and request.url.path.startswith("/v1/")
    response = to_error_response(error, on_read_route=is_read_route)
    response.headers.update(headers)
    return response
