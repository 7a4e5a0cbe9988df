"""Routes whose responses are `msgspec.Struct` types: msgspec encodes them and OpenAPI documents them.

    router = create_router(prefix="/v1", tags=["events"])

    @router.get("/events")
    async def list_events() -> EventPage:
        return EventPage(...)

An endpoint that sets headers or cookies returns a `Response` and names its type with `response_model=`.

Stored JSON is a `msgspec.Raw` field, which is not parsed again. `thalweg_core.documented_types.documented_as`
gives the type that OpenAPI shows for it. With several types on an `Any` field, it describes a union of
structs without tags, which msgspec's schema generator rejects.

    class EventPage(msgspec.Struct):
        data: list[Annotated[msgspec.Raw, documented_as(Event)]]

A struct's class name is its schema name and must be unique, and its docstring is the description.

A GET route that declares query parameters rejects any other, because an ignored filter would give a wrong
result. `openapi_extra=IGNORE_UNKNOWN_PARAMETERS` exempts a route.
"""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

import msgspec
from fastapi import APIRouter, FastAPI
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query
from fastapi.routing import APIRoute, iter_route_contexts
from starlette.requests import Request
from starlette.responses import Response

from thalweg_core.documented_types import DOCUMENTED_TYPES_KEY, SCHEMA_REFERENCE_TEMPLATE
from thalweg_http.parameters import reject_unknown_parameters
from thalweg_http.responses import to_json_response

IGNORE_UNKNOWN_PARAMETERS = {"x-ignores-unknown-parameters": True}


class TypedRoute(APIRoute):
    """Hides a struct response type from FastAPI, which accepts only types that pydantic can validate."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.response_type: type[msgspec.Struct] | None = None
        if _is_struct_type(return_type := inspect.signature(endpoint).return_annotation):
            self.response_type = return_type
            endpoint = _wrap_with_encoder(endpoint, options.get("status_code") or 200)
        elif _is_struct_type(options.get("response_model")):
            self.response_type = options["response_model"]
        if self.response_type is not None:
            options["response_model"] = None
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()
        declared_names = frozenset(
            field.alias for field in get_flat_params(self.dependant) if isinstance(field.field_info, Query)
        )
        is_exempt = IGNORE_UNKNOWN_PARAMETERS.items() <= (self.openapi_extra or {}).items()
        if is_exempt or not declared_names or "GET" not in (self.methods or ()):
            return handle_request

        async def validate_and_handle(request: Request) -> Response:
            reject_unknown_parameters(request.query_params, declared_names)
            return await handle_request(request)

        return validate_and_handle


def create_router(**options: Any) -> APIRouter:
    """Return an `APIRouter(**options)` whose async endpoints may return a `msgspec.Struct`."""
    return APIRouter(route_class=TypedRoute, **options)


def add_response_schemas(document: dict[str, Any], api: FastAPI, error_type: type[msgspec.Struct]) -> None:
    """Add the response types of the typed routes of `api` to its OpenAPI `document`, in place.

    `error_type` becomes the 4XX and 5XX response of every operation.
    """
    responses: list[tuple[dict[str, Any], type[msgspec.Struct]]] = []
    for route in iter_route_contexts(api.routes):
        if not isinstance(route.original_route, APIRoute) or not route.include_in_schema:
            continue
        for method in route.methods or ():
            by_status = document["paths"][route.path_format][method.lower()]["responses"]
            responses += [(by_status["4XX"], error_type), (by_status["5XX"], error_type)]
            if response_type := getattr(route.original_route, "response_type", None):
                responses.append((by_status[str(route.status_code or 200)], response_type))
    types = [response_type for _, response_type in responses]
    types += _find_documented_types(msgspec.inspect.multi_type_info(types), set())
    schemas, components = msgspec.json.schema_components(types, ref_template=SCHEMA_REFERENCE_TEMPLATE)
    for (response, _), schema in zip(responses, schemas, strict=False):
        response.setdefault("content", {})["application/json"] = {"schema": schema}
    components |= document.setdefault("components", {}).get("schemas", {})
    document["components"]["schemas"] = dict(sorted(components.items()))


def _is_struct_type(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)


def _wrap_with_encoder(
    endpoint: Callable[..., Awaitable[msgspec.Struct]], status_code: int
) -> Callable[..., Awaitable[Response]]:
    @functools.wraps(endpoint)  # FastAPI reads the parameters from the wrapped signature
    async def encode_response(**arguments: Any) -> Response:
        return to_json_response(await endpoint(**arguments), status_code)

    return encode_response


def _find_documented_types(node: object, visited: set[type]) -> Iterator[type[msgspec.Struct]]:
    """Yield the arguments of every `documented_as` that is reachable from a `msgspec.inspect` node."""
    if isinstance(node, msgspec.inspect.Metadata) and node.extra:
        documented_types = node.extra.get(DOCUMENTED_TYPES_KEY, ())
        yield from documented_types
        yield from _find_documented_types(msgspec.inspect.multi_type_info(documented_types), visited)
    if isinstance(node, msgspec.inspect.StructType):
        if node.cls in visited:
            return
        visited.add(node.cls)
    if isinstance(node, msgspec.inspect.Type | msgspec.inspect.Field):
        node = msgspec.structs.astuple(node)
    if isinstance(node, tuple):
        for child in node:
            yield from _find_documented_types(child, visited)
