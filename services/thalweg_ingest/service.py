"""The ingest role."""

from fastapi import APIRouter

from thalweg_http.service import Context, Service
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_ingest.delivery_log_writer import DeliveryLogWriter
from thalweg_ingest.delivery_status import DeliveryStatusService
from thalweg_ingest.handler import IngestHandler
from thalweg_ingest.metrics import PipelineMetrics
from thalweg_ingest.pipeline_status import PipelineMonitor
from thalweg_ingest.routes.deliveries import create_delivery_router
from thalweg_ingest.routes.events import create_event_router, create_raw_asgi_routes
from thalweg_ingest.routes.status import create_status_router

_CLICKHOUSE_TIMEOUT_SECONDS = 3


def create_ingest_service(context: Context) -> Service:
    clickhouse = ClickHouse(context.settings, timeout=_CLICKHOUSE_TIMEOUT_SECONDS)
    log_writer = DeliveryLogWriter(context, clickhouse)
    handler = IngestHandler(context, log_writer)
    status_service = DeliveryStatusService(context, log_writer, handler, clickhouse)
    monitor = PipelineMonitor(context, log_writer, status_service, clickhouse)

    router = APIRouter()
    router.include_router(create_event_router(handler))
    router.include_router(create_delivery_router(context.authorizer, status_service))
    router.include_router(create_status_router(context.authorizer, monitor))

    async def run() -> None:
        async with clickhouse:
            await log_writer.run()

    async def check_ready() -> None:
        log_writer.require_ready()

    return Service(
        run=run,
        check_ready=check_ready,
        router=router,
        raw_asgi_routes=create_raw_asgi_routes(handler),
        close_long_requests=status_service.stop_long_polls,
        collect_metrics=PipelineMetrics(context, log_writer, monitor).collect,
    )
