"""Error responses of the ingest routes."""

import gzip
import json
import socket
import time

import httpx
import jwt
import pytest

from tests.support.api_client import BATCH_PATH, JSON_HEADERS, SINGLE_EVENT_PATH, get_error
from tests.support.factories import FIXED_RUN_ID, generate_id, get_lab_path, get_snapshot_path, make_run_event
from tests.support.waiting import wait_until
from thalweg_schemas.limits import MAX_BODY_BYTES
from thalweg_schemas.records.control import Revocation

INGEST_ROUTES = [
    ("POST", SINGLE_EVENT_PATH),
    ("POST", BATCH_PATH),
    ("POST", get_lab_path(FIXED_RUN_ID)),
    ("PUT", get_snapshot_path(FIXED_RUN_ID)),
]


@pytest.fixture(scope="module")
def api(stack):
    return stack.create_workspace()


def send_raw_request(stack, head, body=b""):
    """Send the request over a plain socket, and return the status code and the error code."""
    with socket.create_connection(("127.0.0.1", stack.port), timeout=10) as connection:
        connection.sendall(head.encode() + b"\r\n\r\n" + body)
        received = b""
        while not received.endswith(b"}}"):
            received += connection.recv(65536) or pytest.fail(f"Connection closed after {received!r}")
    return get_error(httpx.Response(int(received[9:12]), content=received.partition(b"\r\n\r\n")[2]))


def build_request_head(api, *headers):
    lines = [f"POST {SINGLE_EVENT_PATH} HTTP/1.1", "Host: x", f"Authorization: Bearer {api.token}"]
    return "\r\n".join([*lines, "Content-Type: application/json", *headers])


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b"", "openlineage_body_required", "empty"),
        (b" \r\n", "openlineage_body_required", "empty"),
        (b'{"a":', "openlineage_invalid_json", "EOF"),
        (b'{"a":1} {"a":2}', "openlineage_invalid_json", "trailing characters"),
        (b'{"run":{"runId":1,"runId":2}}', "openlineage_invalid_json", "duplicate key"),
        (b'{"a":NaN}', "openlineage_invalid_json", "expected value"),
        (b'{"a":"\xff"}', "openlineage_invalid_json", "unicode"),
        (b'{"a":"\\ud800"}', "openlineage_invalid_json", "escape"),
        (b'{"a":' * 201 + b"1" + b"}" * 201, "openlineage_invalid_json", "200 levels"),
        (b"[{}]", "openlineage_invalid_event", "not an array"),
        (b'"text"', "openlineage_invalid_event", "not a string"),
        (b"null", "openlineage_invalid_event", "not null"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_invalid_body_returns_400(api, body, code, cause):
    response = api.send_body(body)
    assert get_error(response) == (400, code)
    assert cause in response.json()["detail"]["message"]


@pytest.mark.parametrize("length", ["abc", "-1", "1.5", "", "2, 3", "9" * 30])
def test_invalid_content_length_returns_400_error_envelope(stack, api, length):
    head = build_request_head(api, f"Content-Length: {length}")
    assert send_raw_request(stack, head, b"{}") == (400, "invalid_content_length")


@pytest.mark.parametrize("head", ["HELLO", "CONNECT / HTTP/1.1\r\nHost: x"])
def test_malformed_http_request_returns_400_error_envelope(stack, head):
    assert send_raw_request(stack, head) == (400, "bad_request")


def test_oversized_header_closes_connection(stack):
    with socket.create_connection(("127.0.0.1", stack.port), timeout=10) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Long: ")
        with pytest.raises(ConnectionError):
            for _ in range(64):
                connection.sendall(b"x" * 2**20)


@pytest.mark.parametrize(("method", "path"), INGEST_ROUTES)
@pytest.mark.parametrize("header", [None, "Bearer", "Bearer nonsense", "Basic dTpw"])
def test_missing_or_malformed_token_returns_401(stack, method, path, header):
    headers = JSON_HEADERS | ({"Authorization": header} if header else {})
    response = httpx.request(method, stack.url + path, content=b"{}", headers=headers)
    assert get_error(response) == (401, "unauthorized")
    assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(("key", "algorithm"), [(jwt.Key.load("x" * 64, "HS256"), "HS256"), (None, "none")])
def test_forged_token_returns_401(stack, api, key, algorithm):
    claims = jwt.decode(api.token, options={"verify_signature": False})
    client = stack.create_client(jwt.encode(claims, key, algorithm))
    assert get_error(client.send_body(make_run_event())) == (401, "unauthorized")


def test_previously_accepted_token_is_rejected_after_expiry(stack, api):
    editor = stack.create_member(api.workspace, "editor", lifetime_seconds=3)
    assert editor.send_body(make_run_event()).status_code == 202
    expires_at = jwt.decode(editor.token, options={"verify_signature": False})["exp"]
    # Elapsed time is the input: the first request after `exp` must fail, so polling would be a weaker check.
    time.sleep(max(expires_at - time.time(), 0))
    response = editor.send_body(make_run_event())
    assert get_error(response) == (401, "unauthorized")
    assert "expired" in response.json()["detail"]["message"]


def test_previously_accepted_token_is_rejected_after_revocation(stack, api):
    editor = stack.create_member(api.workspace, "editor")
    assert editor.send_body(make_run_event()).status_code == 202
    token_id = jwt.decode(editor.token, options={"verify_signature": False})["jti"]
    stack.with_control_plane(lambda control: control.write(Revocation(token_id)))
    wait_until(lambda: editor.send_body(make_run_event()).status_code == 401, 2)
    response = editor.send_body(make_run_event())
    assert get_error(response) == (401, "unauthorized")
    assert "revoked" in response.json()["detail"]["message"]


def test_insufficient_permission_returns_403(stack, api):
    reader = stack.create_member(api.workspace, "editor", scopes=("read",))
    viewer = stack.create_member(api.workspace, "viewer")
    non_member = stack.create_member(api.workspace, None, workspace_scoped=False)
    for method, path in INGEST_ROUTES:
        cases_by_code = {
            "insufficient_scope": [(reader, {})],
            "insufficient_workspace_role": [
                (viewer, {}),
                (non_member, {"workspace_id": api.workspace}),
                (non_member, {"workspace_id": "no-such-workspace"}),
            ],
            "workspace_token_mismatch": [(api, {"workspace_id": "default"})],
        }
        for code, cases in cases_by_code.items():
            for client, params in cases:
                assert get_error(client.send_body(b"{}", path, method=method, **params)) == (403, code)


def test_idempotency_key_with_different_body_returns_409(api):
    key = generate_id()
    assert api.send_body(make_run_event(), key=key).status_code == 202
    assert get_error(api.send_body(make_run_event(), key=key)) == (409, "lineage_idempotency_conflict")


@pytest.mark.parametrize(("first_connector", "second_connector"), [("a", "b"), ("a", None), (None, "a")])
def test_provider_with_different_connector_returns_409(api, first_connector, second_connector):
    provider = generate_id()

    def send_event(connector):
        return api.send_body(
            make_run_event(), provider_key=provider, **({"connector_id": connector} if connector else {})
        )

    assert send_event(first_connector).status_code == 202
    assert get_error(send_event(second_connector)) == (409, "lineage_provider_scope_conflict")
    assert send_event(first_connector).status_code == 202


def test_oversized_content_length_returns_413_before_body_is_sent(stack, api):
    head = build_request_head(api, f"Content-Length: {MAX_BODY_BYTES + 1}")
    assert send_raw_request(stack, head) == (413, "openlineage_body_too_large")


def test_chunked_body_returns_413_once_over_limit(stack, api):
    incomplete_body = b"%x\r\n" % (MAX_BODY_BYTES + 1) + b" " * (MAX_BODY_BYTES + 1)
    head = build_request_head(api, "Transfer-Encoding: chunked")
    assert send_raw_request(stack, head, incomplete_body) == (413, "openlineage_body_too_large")


def test_fully_sent_oversized_body_returns_413(api):
    assert get_error(api.send_body(b" " * 3 * MAX_BODY_BYTES)) == (413, "openlineage_body_too_large")


def test_body_limit_applies_after_decompression(api):
    compressed_body = gzip.compress(b"[" + b" " * MAX_BODY_BYTES + b"]")
    response = api.send_body(compressed_body, BATCH_PATH, headers={"Content-Encoding": "gzip"})
    assert get_error(response) == (413, "openlineage_body_too_large")


def test_too_many_items_return_413(api):
    assert get_error(api.send_body([{}] * 10_001, BATCH_PATH)) == (413, "openlineage_too_many_items")


@pytest.mark.parametrize(
    ("path", "encoding"), [(SINGLE_EVENT_PATH, "gzip"), (SINGLE_EVENT_PATH, "br"), (BATCH_PATH, "br")]
)
def test_unsupported_content_encoding_returns_415(api, path, encoding):
    response = api.send_body(
        gzip.compress(json.dumps(make_run_event()).encode()), path, headers={"Content-Encoding": encoding}
    )
    assert get_error(response) == (415, "openlineage_content_encoding_unsupported")


@pytest.mark.parametrize("body", [b"[]", gzip.compress(b"[{}]", mtime=0)[:-6]])
def test_invalid_gzip_returns_400(api, body):
    response = api.send_body(body, BATCH_PATH, headers={"Content-Encoding": "gzip"})
    assert get_error(response) == (400, "openlineage_invalid_gzip")


def test_unscoped_token_requires_workspace_id(stack, api):
    unscoped_client = stack.create_member(api.workspace, "editor", workspace_scoped=False)
    assert get_error(unscoped_client.send_body(make_run_event())) == (422, "openlineage_workspace_required")
    assert unscoped_client.send_body(make_run_event(), workspace_id=api.workspace).status_code == 202


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"key": ""}, "Idempotency-Key"),
        ({"key": "k" * 601}, "Idempotency-Key"),
        ({"provider_key": ""}, "provider_key"),
        ({"provider_key": "p" * 501}, "provider_key"),
        ({"provider_key": ["a", "b"]}, "provider_key"),
        ({"headers": {"Content-Type": "text/plain"}}, "Content-Type"),
        ({"headers": {"Content-Type": "application/x-ndjson"}}, "Content-Type"),
        ({"path": get_lab_path("not-a-uuid")}, "runId"),
    ],
)
def test_invalid_parameter_returns_422_naming_parameter(api, options, parameter):
    response = api.send_body(make_run_event(), **options)
    assert get_error(response) == (422, "validation_error")
    assert parameter in response.json()["detail"]["message"]


def test_max_length_key_and_provider_are_accepted(api):
    assert api.send_body(make_run_event(), key="k" * 600, provider_key="é" * 500).status_code == 202


def test_unknown_route_and_method_return_error_envelope(api):
    assert get_error(api.get("/nowhere")) == (404, "not_found")
    assert get_error(api.get(SINGLE_EVENT_PATH)) == (405, "method_not_allowed")
    assert api.get(SINGLE_EVENT_PATH).headers["Allow"] == "POST"
