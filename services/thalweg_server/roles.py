"""The services that each role runs."""

from collections.abc import Callable

lazy from thalweg_http.service import Context, Service
lazy from thalweg_ingest.service import create_ingest_service
lazy from thalweg_read.service import create_read_service
lazy from thalweg_streams.projector.worker import ProjectorWorker
lazy from thalweg_web.service import create_web_service


def load_service_factories(role: str) -> list[Callable[[Context], Service]]:
    """Return the service factories of `role`. Imports are lazy, so a process loads only its own roles."""
    if role == "ingest":
        return [create_ingest_service]
    if role == "read":
        return [create_read_service, create_web_service]
    return [_create_projector_service]


def _create_projector_service(context: Context) -> Service:
    worker = ProjectorWorker(context.settings, context.log_id, context.kafka_admin, context.control)

    async def check_ready() -> None:
        worker.require_ready()

    return Service(worker.run, check_ready)
