from decimal import Decimal
from typing import Annotated, Any

import msgspec
import pytest
from fastapi import FastAPI
from starlette.responses import Response
from starlette.testclient import TestClient

from thalweg_core.documented_types import documented_as
from thalweg_http.errors import ErrorEnvelope
from thalweg_http.responses import to_json_response
from thalweg_http.typed_routes import add_response_schemas, create_router


class Label(msgspec.Struct):
    text: str


class Tag(msgspec.Struct):
    key: str


class Item(msgspec.Struct):
    annotation: Annotated[Any, documented_as(Label, Tag)]


class ItemPage(msgspec.Struct, rename="camel", omit_defaults=True):
    items: list[Annotated[msgspec.Raw, documented_as(Item)]]
    total_weight: Any
    next_cursor: str | None = None


def create_reference(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.fixture
def api():
    router = create_router(prefix="/items")

    @router.get("")
    async def list_items(count: int = 1) -> ItemPage:
        return ItemPage([msgspec.Raw(b'{"annotation": 1.10}')] * count, Decimal("0.12345678901234567890"))

    @router.post("/labels", status_code=202)
    async def create_label() -> Label:
        return Label("created")

    @router.get("/tag", response_model=Tag)
    async def get_tag() -> Response:
        return to_json_response(Tag("key"), headers={"Cache-Control": "no-store"})

    @router.get("/hidden", include_in_schema=False)
    async def get_hidden_label() -> Label:
        return Label("hidden")

    parent_router = create_router(prefix="/v1")
    parent_router.include_router(router)
    api = FastAPI(responses={"4XX": {}, "5XX": {}})
    api.include_router(parent_router)
    return api


@pytest.fixture
def document(api):
    document = api.openapi()
    add_response_schemas(document, api, ErrorEnvelope)
    return document


def test_struct_response_preserves_raw_json_and_decimals(api):
    response = TestClient(api).get("/v1/items?count=2")
    assert response.headers["content-type"] == "application/json"
    assert response.text == (
        '{"items":[{"annotation": 1.10},{"annotation": 1.10}],"totalWeight":0.12345678901234567890}'
    )


def test_struct_response_uses_status_code_of_route(api):
    response = TestClient(api).post("/v1/items/labels")
    assert (response.status_code, response.json()) == (202, {"text": "created"})


def test_explicit_response_keeps_headers(api):
    response = TestClient(api).get("/v1/items/tag")
    assert (response.json(), response.headers["cache-control"]) == ({"key": "key"}, "no-store")


@pytest.mark.parametrize(
    ("path", "method", "status", "schema_name"),
    [
        ("/v1/items", "get", "200", "ItemPage"),
        ("/v1/items/labels", "post", "202", "Label"),
        ("/v1/items/tag", "get", "200", "Tag"),
        ("/v1/items", "get", "4XX", "ErrorEnvelope"),
        ("/v1/items", "get", "5XX", "ErrorEnvelope"),
    ],
)
def test_openapi_references_response_type(document, path, method, status, schema_name):
    content = document["paths"][path][method]["responses"][status]["content"]
    assert content == {"application/json": {"schema": create_reference(schema_name)}}
    assert schema_name in document["components"]["schemas"]


def test_openapi_resolves_nested_documented_as(document):
    schemas = document["components"]["schemas"]
    assert schemas["ItemPage"]["properties"]["items"] == {"type": "array", "items": create_reference("Item")}
    assert schemas["ItemPage"]["required"] == ["items", "totalWeight"]
    assert schemas["Item"]["properties"]["annotation"] == {
        "anyOf": [create_reference("Label"), create_reference("Tag")]
    }


def test_openapi_keeps_parameters_and_omits_hidden_routes(document):
    assert [parameter["name"] for parameter in document["paths"]["/v1/items"]["get"]["parameters"]] == [
        "count"
    ]
    assert "/v1/items/hidden" not in document["paths"]
