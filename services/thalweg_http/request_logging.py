"""Middleware that assigns each request an id, logs the response and counts errors by code."""

import logging
import time
from random import getrandbits

from prometheus_client import CollectorRegistry, Counter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from thalweg_infra.logging_config import request_id

log = logging.getLogger(__name__)

ERROR_CODE_HEADER = "thalweg-error"

# Keys of the ASGI scope
RAW_ROUTE_PATH = "thalweg.raw_route_path"  # set for a route that bypasses FastAPI
RESPONSE_STARTED = "thalweg.response_started"


def generate_request_id() -> str:
    return f"{getrandbits(128):032x}"


def with_request_logging(app: ASGIApp, registry: CollectorRegistry) -> ASGIApp:
    """Wrap `app`. The request id goes into `X-Request-ID` and into every log record of the request."""
    error_counter = Counter("thalweg_failed_requests", "Error responses.", ["code"], registry=registry)

    def log_response(scope: Scope, message: Message, start_time: float) -> None:
        code = dict(message["headers"]).get(ERROR_CODE_HEADER.encode(), b"").decode() or None
        if code:
            error_counter.labels(code).inc()
        # Log the route template, because the path is caller input and could contain a token.
        route = getattr(scope.get("route"), "path_format", None) or scope.get(RAW_ROUTE_PATH)
        fields = {
            "method": scope["method"],
            "route": route,
            "status": message["status"],
            "code": code,
            "client": (scope.get("client") or [None])[0],
            "ms": round((time.perf_counter() - start_time) * 1e3),
        }
        level = logging.INFO if code and route != "/readyz" else logging.DEBUG
        log.log(level, "Rejected a request." if code else "Handled a request.", extra={"fields": fields})

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        request_id.set(current_request_id := generate_request_id())
        start_time = time.perf_counter()

        async def send_message(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope[RESPONSE_STARTED] = True
                message["headers"] = [*message["headers"], (b"x-request-id", current_request_id.encode())]
                if message["status"] >= 400 or log.isEnabledFor(logging.DEBUG):
                    log_response(scope, message, start_time)
            await send(message)

        await app(scope, receive, send_message)

    return handle_request
