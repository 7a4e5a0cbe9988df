"""The interface between the server process and the roles that it runs."""

from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field

from fastapi import APIRouter
from prometheus_client import CollectorRegistry
from starlette.responses import Response
from starlette.types import Receive, Scope

from thalweg_http.authorization import Authorizer
from thalweg_http.worker_group import WorkerGroup
from thalweg_infra.control_plane.client import ControlPlane
from thalweg_infra.errors import UnavailableError
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.settings import Settings
from thalweg_schemas.limits import SizeLimits
from thalweg_schemas.records.control import Workspace

RawAsgiHandler = Callable[[Scope, Receive], Awaitable[Response]]


@dataclass(frozen=True)
class Context:
    """The dependencies that the server process passes to each role."""

    settings: Settings
    kafka_admin: KafkaAdmin
    log_id: str
    control: ControlPlane
    authorizer: Authorizer
    metrics: CollectorRegistry
    worker_group: WorkerGroup | None
    size_limits: SizeLimits


async def _do_nothing(*_: object) -> None: ...


@dataclass(frozen=True)
class Service:
    """The routes and lifecycle hooks of one role."""

    # Runs until it is cancelled. An exception terminates the process.
    run: Callable[[], Coroutine[None, None, None]] = _do_nothing
    check_ready: Callable[[], Awaitable[None]] = _do_nothing  # raises UnavailableError
    router: APIRouter = field(default_factory=APIRouter)
    # POST routes, by path, that bypass FastAPI, whose overhead would exceed the handler's own cost.
    raw_asgi_routes: dict[str, RawAsgiHandler] = field(default_factory=dict)
    # Called at shutdown, to end streams and long polls.
    close_long_requests: Callable[[], None] = lambda: None
    # Registers the metrics that are computed per scrape, for the workspaces that the caller can access.
    collect_metrics: Callable[[CollectorRegistry, list[Workspace]], Awaitable[None]] = _do_nothing


async def check_ready(context: Context, services: list[Service]) -> None:
    """Raise UnavailableError unless the control plane and all `services` are ready."""
    if not context.control.is_synchronized:
        raise UnavailableError("This server is not synchronized with the Kafka control topic.")
    for service in services:
        await service.check_ready()
