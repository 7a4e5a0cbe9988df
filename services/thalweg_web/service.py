"""The web UI, which the read role serves."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import Depends, Request

from thalweg_http.authorization import READ
from thalweg_http.errors import ApiError
from thalweg_http.service import Context, Service
from thalweg_http.typed_routes import create_router
from thalweg_web.assets import create_asset_router
from thalweg_web.graph_layout import Edge, Layout, compute_layout
from thalweg_web.session_routes import create_session_router

_MAX_NODES = 2_000
_MAX_BODY_BYTES = 300_000


class _LayoutRequest(msgspec.Struct):
    node_count: Annotated[int, msgspec.Meta(ge=1, le=_MAX_NODES)] = msgspec.field(name="count")
    edges: Annotated[list[Edge], msgspec.Meta(max_length=10 * _MAX_NODES)]

    def __post_init__(self) -> None:
        if not all(0 <= node < self.node_count for edge in self.edges for node in edge):
            raise ValueError("A node index in `edges` is out of range for `count`")


def create_web_service(context: Context) -> Service:
    router = create_router(include_in_schema=False)

    @router.post("/ui/layout", dependencies=[Depends(context.authorizer.require_permission(READ))])
    async def create_layout(request: Request) -> Layout:
        if not 0 < int(request.headers.get("content-length", 0)) <= _MAX_BODY_BYTES:
            raise ApiError(
                "validation_error",
                f"The graph is too large to draw: `Content-Length` must be 1 to {_MAX_BODY_BYTES:,}.",
            )
        try:
            graph = msgspec.json.decode(await request.body(), type=_LayoutRequest)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ApiError("validation_error", f"The graph cannot be drawn. {error}.") from None
        return await asyncio.to_thread(compute_layout, graph.node_count, graph.edges)

    router.include_router(create_session_router(context))
    router.include_router(create_asset_router())
    return Service(router=router)
