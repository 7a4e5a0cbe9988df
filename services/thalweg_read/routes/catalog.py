"""Routes that list and search jobs, datasets and namespaces."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from thalweg_core.catalog.nodes import NodeKind
from thalweg_core.catalog.queries import CatalogQueryService
from thalweg_core.catalog.results import CatalogPage, NamespacePage
from thalweg_http.authorization import READ, Authorizer, Principal
from thalweg_http.pagination import DEFAULT_TAKE, Cursor, Take
from thalweg_http.typed_routes import create_router
from thalweg_read.routes.parameters import ConnectorId, Name, require_parameter


def create_catalog_router(authorizer: Authorizer, queries: CatalogQueryService) -> APIRouter:
    router = create_router(prefix="/v1", tags=["catalog"])
    read_permission = Depends(authorizer.require_permission(READ))

    def add_list_route(kind: NodeKind) -> None:
        @router.get(
            f"/{kind}s", name=f"list_{kind}s", summary=f"List {kind}s by name, or get the details of one"
        )
        async def list_entries(
            principal: Annotated[Principal, read_permission],
            namespace: Name = None,
            name: Name = None,
            connector_id: ConnectorId = None,
            take: Take = DEFAULT_TAKE,
            cursor: Cursor = None,
        ) -> CatalogPage:
            workspace = principal.workspace.name
            if name is None:
                return await queries.list_entries(workspace, kind, namespace, cursor, take)
            namespace = require_parameter("namespace", namespace)
            return await queries.find_details(workspace, kind, namespace, name, connector_id)

    add_list_route("job")
    add_list_route("dataset")

    @router.get("/namespaces", summary="List namespaces")
    async def list_namespaces(
        principal: Annotated[Principal, read_permission], take: Take = DEFAULT_TAKE, cursor: Cursor = None
    ) -> NamespacePage:
        return await queries.list_namespaces(principal.workspace.name, cursor, take)

    @router.get("/search", name="search", summary="Search jobs and datasets by a substring of a name")
    async def search_entries(
        principal: Annotated[Principal, read_permission],
        text: Annotated[str, Query(alias="q", min_length=1)],
        kind: NodeKind | None = None,
        take: Take = DEFAULT_TAKE,
        cursor: Cursor = None,
    ) -> CatalogPage:
        return await queries.search_entries(principal.workspace.name, text, kind, cursor, take)

    return router
