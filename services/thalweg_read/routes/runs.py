"""Routes for runs."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from thalweg_core.catalog.results import RunDetail, RunPage
from thalweg_core.catalog.runs import RunQuery, RunQueryService
from thalweg_http.authorization import READ, Authorizer, Principal
from thalweg_http.pagination import DEFAULT_TAKE, Cursor, Take
from thalweg_http.parameters import RunIdPath, parse_uuid_parameter
from thalweg_http.typed_routes import create_router
from thalweg_read.routes.parameters import (
    Name,
    Since,
    Until,
    parse_optional_uuid,
    parse_time_range,
)
from thalweg_schemas.limits import MAX_LABEL_CHARACTERS
from thalweg_schemas.rows.graph import RunStatus

_ParentRunIdQuery = Annotated[str | None, Query(alias="parentRunId", json_schema_extra={"format": "uuid"})]


def create_run_router(authorizer: Authorizer, queries: RunQueryService) -> APIRouter:
    router = create_router(prefix="/v1/runs", tags=["runs"])
    read_permission = Depends(authorizer.require_permission(READ))

    @router.get("", summary="List runs by descending start time")
    async def list_runs(
        principal: Annotated[Principal, read_permission],
        namespace: Name = None,
        name: Name = None,
        parent_run_id: _ParentRunIdQuery = None,
        state: RunStatus | None = None,
        provider_key: Annotated[str | None, Query(min_length=1, max_length=MAX_LABEL_CHARACTERS)] = None,
        since: Since = None,
        until: Until = None,
        take: Take = DEFAULT_TAKE,
        cursor: Cursor = None,
    ) -> RunPage:
        """`namespace` selects the runs of its jobs, and with `name` the runs of one job."""
        parent_run_id = parse_optional_uuid("parentRunId", parent_run_id)
        time_range = parse_time_range(since, until)
        query = RunQuery(
            namespace, name, parent_run_id, state, provider_key, time_range.since_us, time_range.until_us
        )
        return await queries.list_runs(principal.workspace.name, query, cursor, take)

    @router.get("/{runId}", name="run_detail", summary="Get a run")
    async def get_run(principal: Annotated[Principal, read_permission], run_id: RunIdPath) -> RunDetail:
        return await queries.get_run_detail(principal.workspace.name, parse_uuid_parameter("runId", run_id))

    return router
