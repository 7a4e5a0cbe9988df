import pytest
from starlette.testclient import TestClient

from tests.support.api_client import get_error
from thalweg_core import errors
from thalweg_http.app import build_app
from thalweg_http.errors import STATUS_BY_CODE, ApiError, to_error_response
from thalweg_http.service import Service
from thalweg_http.typed_routes import create_router
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_ingest.delivery_status import DeliveryNotProjectedError, DeliveryNotRejectedError


class UnlistedNotFoundError(errors.NotFoundError):
    code = "unlisted_not_found"


def list_subclasses(cls):
    return [item for subclass in cls.__subclasses__() for item in (subclass, *list_subclasses(subclass))]


@pytest.fixture
def create_failing_client(context):
    def create_failing_client(error):
        async def raise_error(limit: int = 1):
            raise error

        async def raise_error_from_raw_route(scope, receive):
            raise error

        router = create_router()
        router.add_api_route("/api/fail", raise_error)
        router.add_api_route("/v1/fail", raise_error)
        service = Service(router=router, raw_asgi_routes={"/raw": raise_error_from_raw_route})
        return TestClient(build_app(context, [service]))

    return create_failing_client


@pytest.mark.parametrize(("method", "path"), [("GET", "/api/fail"), ("POST", "/raw")])
@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ApiError("request_timeout", "Message."), (408, "request_timeout")),
        (errors.InvalidArgumentError("Message."), (422, "validation_error")),
        (errors.InvalidCursorError("Message."), (400, "invalid_cursor")),
        (errors.RunNotFoundError("Message."), (404, "run_not_found")),
        (errors.ConflictError("Message."), (409, "conflict")),
        (DeliveryNotProjectedError("Message."), (409, "delivery_not_projected")),
        (DeliveryNotRejectedError("Message."), (409, "delivery_not_rejected")),
        (UnlistedNotFoundError("Message."), (404, "unlisted_not_found")),
        (UnavailableError("Message."), (503, "service_unavailable")),
        (ConfigurationError("secret"), (503, "service_unavailable")),
        (errors.DomainError("secret"), (500, "internal_error")),
        (KeyError("secret"), (500, "internal_error")),
    ],
)
def test_exception_maps_to_status_and_code(create_failing_client, method, path, error, expected):
    response = create_failing_client(error).request(method, path)
    assert get_error(response) == expected
    assert "secret" not in response.text
    assert response.json()["detail"]["request_id"] == response.headers["X-Request-ID"]
    assert ("Retry-After" in response.headers) == (response.status_code == 503)


def test_every_domain_error_maps_to_documented_client_error():
    for error_type in list_subclasses(errors.DomainError):
        status_code = to_error_response(error_type("Message.")).status_code
        assert 400 <= status_code < 500, error_type
        assert status_code == STATUS_BY_CODE.get(error_type.code, status_code), error_type


@pytest.mark.parametrize("query", ["", "?limit=text"])
def test_validation_error_is_400_only_on_read_routes(create_failing_client, query):
    client = create_failing_client(errors.InvalidArgumentError("Message."))
    assert get_error(client.get(f"/v1/fail{query}")) == (400, "validation_error")
    assert get_error(client.get(f"/api/fail{query}")) == (422, "validation_error")


def test_routing_errors_use_envelope(client):
    assert get_error(client.get("/missing")) == (404, "not_found")
    response = client.put("/healthz")
    assert get_error(response) == (405, "method_not_allowed")
    assert "GET" in response.headers["Allow"]


def test_delivery_id_is_returned_and_documented_as_optional(create_failing_client):
    client = create_failing_client(ApiError("lineage_idempotency_conflict", "Message.", delivery_id="id-1"))
    assert client.post("/raw").json()["detail"]["delivery_id"] == "id-1"
    schema = client.get("/openapi.json").json()["components"]["schemas"]["ErrorDetail"]
    assert schema["properties"]["delivery_id"]["type"] == "string"
    assert schema["required"] == ["code", "message", "request_id"]
