"""The embedded ClickHouse rejects the same requests as a ClickHouse server."""

import http.client
from base64 import b64encode
from urllib.parse import urlsplit

import pytest

MAX_FIELD_BYTES = 131_072


def send_request(stack, method, query_string, body=b"", **headers):
    """Return the status code and the body. Uses http.client, as httpx rejects a URL longer than 64 KiB."""
    settings = stack.settings
    credentials = b64encode(f"{settings.clickhouse_user}:{settings.clickhouse_password}".encode()).decode()
    connection = http.client.HTTPConnection(urlsplit(settings.clickhouse_url).netloc)
    try:
        connection.request(
            method, f"/?{query_string}", body, headers | {"Authorization": f"Basic {credentials}"}
        )
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@pytest.mark.parametrize("location", ["url", "form"])
def test_field_over_128_kib_is_rejected(stack, location):
    def send_field(size):
        query = "query=SELECT+length({text:String})"
        if location == "url":
            return send_request(stack, "POST", f"{query}&param_text={'x' * size}")
        form = f'--b\r\nContent-Disposition: form-data; name="param_text"\r\n\r\n{"x" * size}\r\n--b--\r\n'
        return send_request(stack, "POST", query, form, **{"Content-Type": "multipart/form-data; boundary=b"})

    assert send_field(MAX_FIELD_BYTES) == (200, f"{MAX_FIELD_BYTES}\n")
    assert "Field value too long" in send_field(MAX_FIELD_BYTES + 1)[1]


@pytest.mark.parametrize(
    ("method", "query_string", "body", "cause"),
    [
        ("POST", "&".join(f"param_{n}=1" for n in range(1_001)), "SELECT 1", "Too many form fields"),
        ("POST", "&".join(f"param_{n}={'x' * 120_000}" for n in range(9)), "SELECT 1", "http_max_uri_size"),
        ("POST", f"param_{'x' * 5_000}=1", "SELECT 1", "Field name too long"),
        ("POST", "", f"SELECT '{'x' * 300_000}'", "max_query_size"),
        ("POST", "", "SELECT 1; SELECT 2", "Multi-statements"),
        ("POST", "", "1 + 1", "Syntax error"),
        ("GET", "query=CREATE+DATABASE+refused", "", "readonly"),
    ],
    ids=["field count", "uri size", "name size", "query size", "script", "implicit select", "write by get"],
)
def test_request_violating_server_restriction_is_rejected(stack, method, query_string, body, cause):
    status, text = send_request(stack, method, query_string, body)
    assert status >= 400 and cause in text


def test_semicolon_in_literal_or_at_end_is_one_statement(stack):
    assert stack.run_sql("SELECT 'a;\\\\b',\n\t1;") == "a;\\\\b\t1"
