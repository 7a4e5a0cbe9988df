import base64

import msgspec
import pytest

from thalweg_core.errors import InvalidCursorError
from thalweg_core.pagination import EventCursor, Pagination, decode_cursor, encode_cursor


def encode_base64url(content):
    return base64.urlsafe_b64encode(content).decode()


@pytest.mark.parametrize(
    "cursor", [EventCursor("0"), EventCursor("12", 0), EventCursor("9" * 19, 2**62 - 1, 7)]
)
def test_cursor_round_trips_without_padding(cursor):
    encoded = encode_cursor(cursor)
    assert "=" not in encoded
    assert decode_cursor(encoded, EventCursor) == cursor


def test_cursor_is_base64url_json_without_default_fields():
    assert encode_cursor(EventCursor("12")) == encode_base64url(b'{"id":"12"}').rstrip("=")


def test_padded_cursor_built_by_client_is_accepted():
    encoded = encode_base64url(b'{"id":"12"}')
    assert encoded.endswith("=")
    assert decode_cursor(encoded, EventCursor) == EventCursor("12")


@pytest.mark.parametrize("cursor", ["", "a", "not base64!", "é", "eyJpZCI6 IjEyIn0"])
def test_malformed_base64_raises_invalid_cursor(cursor):
    with pytest.raises(InvalidCursorError, match="`_cursor`"):
        decode_cursor(cursor, EventCursor)


@pytest.mark.parametrize(
    "content",
    [
        b"not json",
        b"\xff",
        b"[]",
        b"{}",
        b'{"id":12}',
        b'{"id":"-1"}',
        b'{"id":"%s"}' % (b"9" * 20),
        b'{"id":"1","position":-1}',
        b'{"id":"1","position":%d}' % 2**62,
        pytest.param(b'{"unknown":' + b"[" * 100_000, id="deep nesting"),
    ],
)
def test_invalid_content_raises_invalid_cursor(content):
    with pytest.raises(InvalidCursorError):
        decode_cursor(encode_base64url(content), EventCursor)


def test_last_page_has_null_cursor():
    encoded = msgspec.json.encode(Pagination.from_cursor(None, 3))
    assert encoded == b'{"nextCursor":null,"hasMore":false,"totalCount":3}'
