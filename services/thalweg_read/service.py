"""The read role."""

import asyncio
import itertools
from contextlib import suppress

from fastapi import APIRouter
from prometheus_client import Gauge

from thalweg_core.catalog.queries import CatalogQueryService
from thalweg_core.catalog.runs import RunQueryService
from thalweg_core.catalog.topology_cache import TopologyCache
from thalweg_core.events.broadcaster import EventBroadcaster
from thalweg_core.events.queries import EventQueryService
from thalweg_core.lineage.queries import LineageQueryService
from thalweg_http.service import Context, Service
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.migrator import prepare_database
from thalweg_infra.clickhouse.tables import watermarks
from thalweg_infra.errors import UnavailableError
from thalweg_infra.kafka.subscriber import subscribe_to_topic
from thalweg_infra.retry import retry_until_available
from thalweg_read.routes.catalog import create_catalog_router
from thalweg_read.routes.events import create_event_router
from thalweg_read.routes.lineage import create_lineage_router
from thalweg_read.routes.runs import create_run_router

_QUERY_TIMEOUT_SECONDS = 3
_GAP_CHECK_INTERVAL_SECONDS = 2


def create_read_service(context: Context) -> Service:
    settings = context.settings
    clickhouse = ClickHouse(settings, timeout=_QUERY_TIMEOUT_SECONDS)
    broadcaster = EventBroadcaster()
    database_prepared = asyncio.Event()
    # A stream must end as soon as its token or role is revoked.
    context.control.change_listeners.append(broadcaster.notify_subscribers)
    subscriber_gauge = Gauge("thalweg_subscribers", "Open event streams.", registry=context.metrics)
    subscriber_gauge.set_function(lambda: sum(1 for _ in broadcaster.iter_subscribers()))

    async def run_service() -> None:
        async with clickhouse, asyncio.TaskGroup() as tasks:
            tasks.create_task(
                subscribe_to_topic(settings, context.kafka_admin, settings.events_topic, broadcaster)
            )
            await retry_until_available(
                "set up ClickHouse", lambda: prepare_database(clickhouse, settings, context.log_id)
            )
            database_prepared.set()
            await _detect_trailing_gaps(broadcaster, clickhouse)

    async def check_ready() -> None:
        if not database_prepared.is_set():
            raise UnavailableError("The read role is starting: the ClickHouse schema is not prepared yet.")
        if not broadcaster.has_assignment:
            raise UnavailableError(
                "The read role is starting: it has not subscribed to the events topic yet."
            )
        await clickhouse.query_scalar("SELECT 1")

    router = _create_read_router(context, clickhouse, broadcaster)
    return Service(run_service, check_ready, router, close_long_requests=broadcaster.close)


def _create_read_router(context: Context, clickhouse: ClickHouse, broadcaster: EventBroadcaster) -> APIRouter:
    authorizer = context.authorizer
    event_queries = EventQueryService(clickhouse, context.control)
    topology_cache = TopologyCache(clickhouse, context.control)
    router = APIRouter()
    router.include_router(create_event_router(authorizer, event_queries, broadcaster, clickhouse))
    router.include_router(create_lineage_router(authorizer, LineageQueryService(clickhouse, topology_cache)))
    router.include_router(create_run_router(authorizer, RunQueryService(clickhouse, topology_cache)))
    router.include_router(create_catalog_router(authorizer, CatalogQueryService(clickhouse, topology_cache)))
    return router


async def _detect_trailing_gaps(broadcaster: EventBroadcaster, clickhouse: ClickHouse) -> None:
    """Compare each channel with its watermark, until cancelled.

    A channel detects a gap when the next event arrives. This detects a gap that no event follows.
    """
    while True:
        watermarks_by_partition = {}
        if broadcaster.channels:
            with suppress(UnavailableError):
                watermarks_by_partition = await watermarks.list_watermarks_by_partition(clickhouse)
        # Compare after the sleep, so that events still in transit through Kafka are not taken for a gap.
        await asyncio.sleep(_GAP_CHECK_INTERVAL_SECONDS)
        for watermark in itertools.chain.from_iterable(watermarks_by_partition.values()):
            if channel := broadcaster.channels.get(watermark.workspace):
                channel.skip_to_sequence(watermark.last_sequence)
