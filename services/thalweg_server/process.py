"""Running the services of one or more roles in this process."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Sequence

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from thalweg_http.app import build_app
from thalweg_http.authorization import Authorizer
from thalweg_http.service import Context, check_ready
from thalweg_http.uvicorn_protocol import HttpProtocol, HttpServer
from thalweg_http.worker_group import WorkerGroup
from thalweg_infra.auth.verifier import TokenVerifier
from thalweg_infra.control_plane.client import ControlPlane
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.topics import fetch_size_limits, prepare_topics
from thalweg_infra.retry import retry_until_available
from thalweg_infra.settings import Settings
from thalweg_schemas.limits import SizeLimits
from thalweg_server.roles import load_service_factories

log = logging.getLogger(__name__)


async def run_server(
    settings: Settings,
    roles: Sequence[str],
    listener: socket.socket,
    worker_group: WorkerGroup | None,
) -> None:
    """Serve `roles` on `listener` until SIGINT or SIGTERM. If a service fails, raises an ExceptionGroup."""
    factories = [factory for role in dict.fromkeys(roles) for factory in load_service_factories(role)]
    verifier = TokenVerifier(settings)
    kafka_admin = KafkaAdmin(settings)
    log_id = await retry_until_available(
        "reach Kafka", lambda: asyncio.to_thread(prepare_topics, kafka_admin, settings)
    )
    size_limits = await retry_until_available(
        "reach Kafka", lambda: asyncio.to_thread(fetch_size_limits, kafka_admin, settings)
    )
    if size_limits != SizeLimits():
        log.warning(
            "max.message.bytes of the Kafka topics limits a body to %s bytes and a served event to %s bytes.",
            f"{size_limits.max_body_bytes:,}",
            f"{size_limits.max_event_bytes:,}",
        )
    control = ControlPlane(settings, kafka_admin)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    metrics = CollectorRegistry()
    ProcessCollector(registry=metrics)
    authorizer = Authorizer(control, verifier, log_id)
    context = Context(settings, kafka_admin, log_id, control, authorizer, metrics, worker_group, size_limits)
    services = [create_service(context) for create_service in factories]
    server = HttpServer(
        uvicorn.Config(
            build_app(context, services),
            http=HttpProtocol,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # exceeds the idle timeout of load balancers
            timeout_graceful_shutdown=5,
        )
    )

    def request_shutdown() -> None:
        server.should_exit = True
        for service in services:
            service.close_long_requests()

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, request_shutdown)
    # Parsing JSON allocates many acyclic containers, which the garbage collector would scan repeatedly.
    gc.freeze()
    gc.set_threshold(100_000)

    async with asyncio.TaskGroup() as task_group:
        tasks = [
            task_group.create_task(run())
            for run in (control.run, verifier.run, *(service.run for service in services))
        ]
        if worker_group:
            tasks.append(
                task_group.create_task(
                    worker_group.serve_peers(lambda: check_ready(context, services), metrics)
                )
            )
        await server.serve([listener])
        for task in tasks:
            task.cancel()
