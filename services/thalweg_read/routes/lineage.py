"""The route for lineage graphs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query

from thalweg_core.errors import InvalidArgumentError
from thalweg_core.lineage.queries import GraphQuery, LineageQueryService
from thalweg_core.lineage.results import Graph
from thalweg_core.lineage.time_filter import ALL_TIME
from thalweg_http.authorization import READ, Authorizer, Principal
from thalweg_http.parameters import parse_uuid_parameter
from thalweg_http.typed_routes import create_router
from thalweg_read.routes.parameters import (
    TIME_DESCRIPTION,
    ConnectorId,
    Name,
    Since,
    Until,
    parse_time_range,
    require_parameter,
)

_RunIdQuery = Annotated[
    str | None, Query(alias="runId", description="Returns the graph of one run, instead of a traversal.")
]
_Depth = Annotated[
    int, Query(ge=0, le=1_000, description="The maximum number of hops. One hop is a job or a lab event.")
]
_MaxNodes = Annotated[int, Query(alias="limit", ge=1, le=20_000, description="The maximum number of nodes.")]
_IncludeRuns = Annotated[bool, Query(alias="runs", description="Adds `latestRun` to each job.")]


def create_lineage_router(authorizer: Authorizer, queries: LineageQueryService) -> APIRouter:
    router = create_router(prefix="/v1", tags=["graph"])

    @router.get("/lineage/graph", name="lineage_graph", summary="Get upstream and downstream lineage")
    async def get_graph(
        principal: Annotated[Principal, Depends(authorizer.require_permission(READ))],
        kind: Literal["dataset", "job", "column", "entity"] | None = None,
        namespace: Name = None,
        name: Name = None,
        column: str | None = None,
        connector_id: ConnectorId = None,
        run_id: _RunIdQuery = None,
        direction: Literal["upstream", "downstream", "both"] = "both",
        depth: _Depth = 3,
        as_of: Annotated[str | None, Query(alias="at", description=TIME_DESCRIPTION)] = None,
        since: Since = None,
        until: Until = None,
        max_nodes: _MaxNodes = 2_000,
        include_runs: _IncludeRuns = False,
    ) -> Graph:
        workspace, time_range = principal.workspace.name, parse_time_range(since, until, as_of)
        if run_id is not None:
            if (kind, namespace, name, column) != (None,) * 4 or time_range != ALL_TIME:
                raise InvalidArgumentError(
                    "`runId` cannot be combined with `kind`, `namespace`, `name`, `column` or a time range."
                )
            return await queries.get_run_graph(workspace, parse_uuid_parameter("runId", run_id), max_nodes)

        if kind is None:
            raise InvalidArgumentError("`kind` is required unless `runId` is given.")
        query = GraphQuery(
            namespace=require_parameter("namespace", namespace),
            name=require_parameter("name", name),
            connector_id=connector_id,
            directions=("upstream", "downstream") if direction == "both" else (direction,),
            depth=depth,
            time_range=time_range,
            max_nodes=max_nodes,
        )
        if kind == "column":
            return await queries.trace_column(workspace, require_parameter("column", column), query)
        if column is not None:
            raise InvalidArgumentError(f"`column` requires `kind=column`, but `kind` is `{kind}`.")
        if kind == "entity":
            return await queries.trace_entity(workspace, query)
        return await queries.trace_node(workspace, kind, query, include_runs=include_runs)

    return router
