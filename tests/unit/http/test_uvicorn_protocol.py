"""Contract tests for the undocumented parts of uvicorn that HttpProtocol uses.

A test that also runs uvicorn's own protocol shows why an override exists. If that half fails after an
upgrade, the override may have become unnecessary.
"""

import asyncio
import functools
import json
import signal

import pytest
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from thalweg_http import uvicorn_protocol
from thalweg_http.uvicorn_protocol import BODY_RECEIVED, HttpProtocol, HttpServer

POST_HEADERS = b"POST /path HTTP/1.1\r\nhost: test\r\ncontent-length: 4\r\n"
SHORT_TIMEOUT_SECONDS = 0.01


class RecordingTransport(asyncio.Transport):
    def __init__(self):
        super().__init__()
        self.writes = []
        self.closed = asyncio.Event()
        self.is_aborted = False

    def write(self, data):
        self.writes.append(bytes(data))

    def is_closing(self):
        return self.closed.is_set()

    def close(self):
        self.closed.set()

    def abort(self):
        self.is_aborted = True
        self.close()

    def pause_reading(self): ...

    def resume_reading(self): ...


class Connection:
    """Connects a protocol to a RecordingTransport and to an application that echoes the request body."""

    def __init__(self, protocol_class=HttpProtocol, *, keep_alive_seconds=60, should_read_body=True):
        self.scopes = []
        self._should_read_body = should_read_body
        self._server_state = ServerState()
        config = uvicorn.Config(
            self._echo_body, interface="asgi3", ws="none", log_config=None, proxy_headers=False
        )
        config.timeout_keep_alive = keep_alive_seconds
        self.transport = RecordingTransport()
        self.protocol = protocol_class(config, self._server_state, {})
        self.protocol.connection_made(self.transport)

    async def send_bytes(self, data):
        """Feed `data` to the protocol and wait for the application, if it was called."""
        self.protocol.data_received(data)
        await asyncio.wait_for(asyncio.gather(*self._server_state.tasks), 5)

    async def wait_until_closed(self):
        await asyncio.wait_for(self.transport.closed.wait(), 5)

    def get_error(self):
        headers, _, body = b"".join(self.transport.writes).partition(b"\r\n\r\n")
        return int(headers.split()[1]), json.loads(body)["detail"]["code"]

    async def _echo_body(self, scope, receive, send):
        self.scopes.append(scope)
        body = (await receive())["body"] if self._should_read_body else b"rejected"
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def with_event_loop(test):
    @functools.wraps(test)
    def run_test(**arguments):
        asyncio.run(test(**arguments))

    return run_test


@pytest.mark.parametrize(
    "path",
    [
        "_unset_keepalive_if_required",
        "cycle.response_complete",
        "cycle.transport",
        "flow.write_paused",
        "headers",
        "loop",
        "on_headers_complete",
        "on_message_begin",
        "on_message_complete",
        "parser.should_upgrade",
        "scope",
        "shutdown",
        "timeout_keep_alive",
        "timeout_keep_alive_handler",
        "timeout_keep_alive_task",
        "transport",
        "url",
    ],
)
@with_event_loop
async def test_uvicorn_has_attribute(path):
    connection = Connection(HttpToolsProtocol)
    await connection.send_bytes(POST_HEADERS + b"\r\nbody")
    functools.reduce(getattr, path.split("."), connection.protocol)


@pytest.mark.parametrize(("protocol_class", "write_count"), [(HttpToolsProtocol, 2), (HttpProtocol, 1)])
@with_event_loop
async def test_response_headers_and_body_share_one_write(protocol_class, write_count):
    connection = Connection(protocol_class)
    await connection.send_bytes(POST_HEADERS + b"\r\nbody")
    assert len(connection.transport.writes) == write_count
    assert b"".join(connection.transport.writes).endswith(b"\r\n\r\nbody")


@pytest.mark.parametrize(("body", "is_complete"), [(b"body", True), (b"bo", False)])
@with_event_loop
async def test_scope_flags_only_complete_body(body, is_complete):
    connection = Connection()
    await connection.send_bytes(POST_HEADERS + b"\r\n" + body)
    assert (BODY_RECEIVED in connection.scopes[0]) == is_complete


@pytest.mark.parametrize(
    ("protocol_class", "is_accepted"), [(HttpToolsProtocol, False), (HttpProtocol, True)]
)
@with_event_loop
async def test_query_string_over_64_kib_is_accepted(protocol_class, is_accepted):
    connection, query_string = Connection(protocol_class), b"name=" + b"x" * 70_000
    await connection.send_bytes(b"GET /path?%s HTTP/1.1\r\nhost: test\r\n\r\n" % query_string)
    assert [scope["query_string"] for scope in connection.scopes] == [query_string] * is_accepted


@pytest.mark.parametrize(("protocol_class", "has_body"), [(HttpToolsProtocol, False), (HttpProtocol, True)])
@with_event_loop
async def test_upgrade_offer_keeps_request_body(protocol_class, has_body):
    connection = Connection(protocol_class)
    await connection.send_bytes(POST_HEADERS + b"connection: upgrade\r\nupgrade: h2c\r\n\r\nbody")
    assert b"".join(connection.transport.writes).endswith(b"\r\n\r\nbody") == has_body


@pytest.mark.parametrize(
    ("request_bytes", "code"),
    [
        (b"not http\r\n\r\n", "bad_request"),
        (b"POST / HTTP/1.1\r\nhost: test\r\ncontent-length: x\r\n\r\n", "invalid_content_length"),
    ],
)
@with_event_loop
async def test_malformed_request_gets_error_envelope(request_bytes, code):
    connection = Connection()
    await connection.send_bytes(request_bytes)
    assert connection.get_error() == (400, code)
    assert connection.transport.is_closing()


@with_event_loop
async def test_headers_over_2_mib_are_rejected():
    unlimited_connection, connection = Connection(HttpToolsProtocol), Connection()
    request_bytes = POST_HEADERS + b"padding: " + b"x" * 2**21
    await unlimited_connection.send_bytes(request_bytes)
    await connection.send_bytes(request_bytes)
    assert not unlimited_connection.transport.is_closing()
    assert connection.get_error() == (431, "headers_too_large")


@with_event_loop
async def test_incomplete_headers_time_out(monkeypatch):
    monkeypatch.setattr(uvicorn_protocol, "_HEADER_TIMEOUT_SECONDS", SHORT_TIMEOUT_SECONDS)
    connection = Connection()
    await connection.send_bytes(POST_HEADERS)
    await connection.wait_until_closed()
    assert connection.get_error() == (408, "request_timeout")


@with_event_loop
async def test_connection_without_request_times_out():
    # The timer of uvicorn's protocol, if it had one, would be older and would fire first.
    unlimited_connection = Connection(HttpToolsProtocol, keep_alive_seconds=SHORT_TIMEOUT_SECONDS)
    await Connection(keep_alive_seconds=SHORT_TIMEOUT_SECONDS).wait_until_closed()
    assert not unlimited_connection.transport.is_closing()


@pytest.mark.parametrize(("protocol_class", "has_timer"), [(HttpToolsProtocol, False), (HttpProtocol, True)])
@with_event_loop
async def test_keep_alive_timer_restarts_after_unread_body(protocol_class, has_timer):
    connection = Connection(protocol_class, should_read_body=False)
    await connection.send_bytes(POST_HEADERS + b"\r\n")
    await connection.send_bytes(b"body")
    assert (connection.protocol.timeout_keep_alive_task is not None) == has_timer


@pytest.mark.parametrize(("protocol_class", "is_aborted"), [(HttpToolsProtocol, False), (HttpProtocol, True)])
@with_event_loop
async def test_shutdown_aborts_connection_with_full_write_buffer(protocol_class, is_aborted):
    connection = Connection(protocol_class)
    connection.protocol.pause_writing()
    connection.protocol.shutdown()
    assert connection.transport.is_aborted == is_aborted


@pytest.mark.parametrize(("server_class", "keeps_handler"), [(HttpServer, True), (uvicorn.Server, False)])
def test_only_uvicorn_server_replaces_signal_handler(server_class, keeps_handler):
    handlers = []

    class RecordingServer(server_class):
        async def startup(self, sockets=None):
            handlers.append(signal.getsignal(signal.SIGTERM))
            raise InterruptedError

    server = RecordingServer(uvicorn.Config(lambda *_: None, interface="asgi3", ws="none", log_config=None))
    with pytest.raises(InterruptedError):
        asyncio.run(server.serve())
    assert (handlers == [signal.getsignal(signal.SIGTERM)]) == keeps_handler
