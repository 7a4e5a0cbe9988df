"""Routes for events, snapshots and the live stream."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query
from starlette.responses import Response

from thalweg_core.events.broadcaster import EventBroadcaster
from thalweg_core.events.queries import EventQueryService
from thalweg_core.events.results import EventPage, RunWorkspace, SnapshotPage
from thalweg_core.pagination import SEQUENCE_PATTERN
from thalweg_http.authorization import READ, Authorizer, Principal
from thalweg_http.pagination import DEFAULT_TAKE, Cursor, Take
from thalweg_http.parameters import RunIdPath, parse_uuid_parameter
from thalweg_http.typed_routes import IGNORE_UNKNOWN_PARAMETERS, create_router
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables.events import EventFilter
from thalweg_read.routes.parameters import parse_optional_uuid
from thalweg_read.sse import EventStream

_RunIdQuery = Annotated[str | None, Query(alias="runId", json_schema_extra={"format": "uuid"})]
_TypeQuery = Annotated[str | None, Query(alias="type", min_length=1)]


def create_event_router(
    authorizer: Authorizer, queries: EventQueryService, broadcaster: EventBroadcaster, clickhouse: ClickHouse
) -> APIRouter:
    router = create_router(prefix="/v1", tags=["events"])
    read_permission = Depends(authorizer.require_permission(READ))

    # The read API's specification defines the exempt routes, and its clients may send other parameters.
    @router.get(
        "/lineage/events", summary="List events in sequence order", openapi_extra=IGNORE_UNKNOWN_PARAMETERS
    )
    async def list_events(
        principal: Annotated[Principal, read_permission],
        run_id: _RunIdQuery = None,
        event_type: _TypeQuery = None,
        take: Take = DEFAULT_TAKE,
        cursor: Cursor = None,
    ) -> EventPage:
        return await queries.list_events(_build_event_filter(principal, run_id, event_type), cursor, take)

    @router.get(
        "/runs/{runId}/lineage/events", summary="List a run's events", openapi_extra=IGNORE_UNKNOWN_PARAMETERS
    )
    async def list_run_events(
        principal: Annotated[Principal, read_permission],
        run_id: RunIdPath,
        event_type: _TypeQuery = None,
        take: Take = DEFAULT_TAKE,
        cursor: Cursor = None,
    ) -> EventPage:
        event_filter = _build_event_filter(principal, run_id, event_type)
        return await queries.list_events(event_filter, cursor, take, require_run=True)

    @router.get(
        "/runs/{runId}/lineage/workspace",
        name="run_workspace",
        summary="Get a run's snapshot and labware",
        openapi_extra=IGNORE_UNKNOWN_PARAMETERS,
    )
    async def get_run_workspace(
        principal: Annotated[Principal, read_permission], run_id: RunIdPath
    ) -> RunWorkspace:
        return await queries.get_run_workspace(
            principal.workspace.name, parse_uuid_parameter("runId", run_id)
        )

    @router.get("/lineage/snapshots", summary="List the latest snapshot of each run")
    async def list_snapshots(
        principal: Annotated[Principal, read_permission],
        run_id: _RunIdQuery = None,
        take: Take = DEFAULT_TAKE,
        cursor: Cursor = None,
    ) -> SnapshotPage:
        run_id = parse_optional_uuid("runId", run_id)
        return await queries.list_snapshots(principal.workspace.name, run_id, cursor, take)

    @router.get(
        "/lineage/events/stream",
        summary="Stream events as Server-Sent Events",
        response_class=Response,
        responses={200: {"content": {"text/event-stream": {}}}},
        openapi_extra=IGNORE_UNKNOWN_PARAMETERS,
    )
    async def stream_events(
        principal: Annotated[Principal, read_permission],
        run_id: _RunIdQuery = None,
        event_type: _TypeQuery = None,
        since: Annotated[str | None, Query(pattern=SEQUENCE_PATTERN)] = None,
        last_event_id: Annotated[
            str | None, Header(alias="Last-Event-ID", pattern=f"^$|{SEQUENCE_PATTERN}")
        ] = None,
    ) -> Response:
        event_filter = _build_event_filter(principal, run_id, event_type)
        since_sequence = int(sequence) if (sequence := last_event_id or since) else None
        return EventStream(broadcaster, clickhouse, authorizer, principal.token, event_filter, since_sequence)

    return router


def _build_event_filter(principal: Principal, run_id: str | None, event_type: str | None) -> EventFilter:
    return EventFilter(principal.workspace.name, parse_optional_uuid("runId", run_id), event_type)
