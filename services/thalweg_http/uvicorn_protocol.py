"""uvicorn's server and protocol, with the API's error envelope, header limits and fewer system calls.

uvicorn has no option or hook for any of these, so this module uses its undocumented attributes. No other
module of the API server may. tests/unit/http/test_uvicorn_protocol.py checks the attributes, and the
behaviour of uvicorn that makes each override necessary.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import cast

import uvicorn
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from thalweg_http.errors import ApiError, to_error_response
from thalweg_http.request_logging import generate_request_id
from thalweg_infra.logging_config import request_id
from thalweg_schemas.limits import MIB

BODY_RECEIVED = "thalweg.body_received"  # in the ASGI scope once the whole request body is buffered

_MAX_HEADER_BYTES = 2 * MIB  # includes the query string, in which dataset and job names can be long
_HEADER_TIMEOUT_SECONDS = 10


class HttpServer(uvicorn.Server):
    """Installs no signal handlers. uvicorn's would re-raise the signal before the services have stopped."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class _CoalescingTransport:
    """Sends the headers and the body of a 2xx response in one system call, where uvicorn makes two.

    With a trivial application on loopback, this reduces CPU time per request from 68 µs to about 58 µs.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self.is_closing = transport.is_closing
        self._transport = transport
        self._loop = loop
        self._pending_headers = b""

    def write(self, data: bytes) -> None:
        if headers := self._pending_headers:
            self._pending_headers = b""
            self._transport.writelines((headers, data))
        elif data.startswith(b"HTTP/1.1 2") and b"\r\ncontent-length: " in data:
            self._pending_headers = data
            self._loop.call_soon(self._flush_headers)
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush_headers()
        self._transport.close()

    def _flush_headers(self) -> None:
        if self._pending_headers and not self.is_closing():
            self.write(b"")


class HttpProtocol(HttpToolsProtocol):
    _header_bytes: int | None = None  # None unless the parser is within a request's headers
    _header_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._coalescing_transport = cast(asyncio.Transport, _CoalescingTransport(transport, self.loop))
        # uvicorn has no timeout for the first request of a connection.
        self._header_timer = self.loop.call_later(self.timeout_keep_alive, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_header_timer()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        if self.flow.write_paused:
            self.transport.abort()  # a subscriber that does not read would block the shutdown
        else:
            super().shutdown()

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        try:
            self._feed_parser(data)
        except (HttpParserError, HttpParserUpgrade) as error:  # only CONNECT still raises the latter
            self._reject_request(_to_api_error(error))
        if self._header_bytes is None and self.cycle and self.cycle.response_complete:
            # The remainder of a rejected body cancels the keep-alive timer, and uvicorn does not restart it.
            self.timeout_keep_alive_task = self.timeout_keep_alive_task or self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )
        # uvicorn buffers headers with no limit on size or time.
        if self._header_bytes is not None and not self.transport.is_closing():
            self._header_bytes += len(data)
            if self._header_timer is None:
                timeout_error = ApiError(
                    "request_timeout", f"The headers did not arrive within {_HEADER_TIMEOUT_SECONDS} seconds."
                )
                self._header_timer = self.loop.call_later(
                    _HEADER_TIMEOUT_SECONDS, self._reject_request, timeout_error
                )
            if self._header_bytes > _MAX_HEADER_BYTES:
                self._reject_request(
                    ApiError("headers_too_large", "The URL and headers exceed the limit of 2 MiB.")
                )

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0
        self._cancel_header_timer()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self._cancel_header_timer()
        if self.parser.should_upgrade():
            return
        # httptools cannot parse a URL of more than 64 KiB.
        self.url, _, query_string = self.url.partition(b"?")
        super().on_headers_complete()
        self.scope["query_string"] = query_string
        if self.cycle:
            self.cycle.transport = self._coalescing_transport

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self.scope[BODY_RECEIVED] = True  # type: ignore[literal-required]
            super().on_message_complete()

    def _feed_parser(self, data: bytes | memoryview) -> None:
        while data:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as upgrade:
                data = memoryview(data)[upgrade.args[0] :]
            self._decline_upgrade()

    def _decline_upgrade(self) -> None:
        """Parse the headers again without `Upgrade`, because httptools skips the body of such a request.

        Java's HTTP client offers an upgrade to HTTP/2 by default.
        """
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn configures it
        self.parser.feed_data(b"\r\n".join([*lines, b"", b""]))

    def _cancel_header_timer(self) -> None:
        if self._header_timer is not None:
            self._header_timer.cancel()
            self._header_timer = None

    def _reject_request(self, error: ApiError) -> None:
        """Send `error` without calling the application, and close the connection."""
        context_token = request_id.set(new_request_id := generate_request_id())
        response = to_error_response(error)
        request_id.reset(context_token)
        response.headers["X-Request-ID"] = new_request_id
        status = HTTPStatus(response.status_code)
        lines = [f"HTTP/1.1 {status.value} {status.phrase}".encode(), b"connection: close"]
        lines += [b"%s: %s" % header for header in response.raw_headers]
        self.transport.write(b"\r\n".join([*lines, b"", bytes(response.body)]))
        self.transport.close()


def _to_api_error(error: Exception) -> ApiError:
    if "content-length" in str(error).lower():
        return ApiError("invalid_content_length", "`Content-Length` must be a single non-negative integer.")
    return ApiError("bad_request", "The request is not valid HTTP.")
