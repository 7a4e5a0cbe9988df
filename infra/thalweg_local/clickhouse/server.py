"""ClickHouse's HTTP protocol in front of the embedded engine, which cannot listen by itself.

SQL can read and write all files of the process's user, so every statement requires the password.
This module and its imports must also run on Python 3.14, where CI tests the oldest supported engine.
"""

import asyncio
import base64
import binascii
import hmac
import os
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cramjam
import uvicorn
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from thalweg_infra.settings import Settings
from thalweg_local.clickhouse import integrity, query_cache
from thalweg_local.clickhouse.engine import Cancellation, Engine, QueryResult, Session
from thalweg_local.clickhouse.http_limits import HttpLimits, LongUriProtocol

# Parameters of the protocol itself. Any other is a setting.
_PROTOCOL_PARAMETERS = {
    *("query", "database", "user", "password", "default_format", "query_id", "quota_key", "role"),
    *("session_id", "session_timeout", "session_check", "client_protocol_version"),
    *("buffer_size", "wait_end_of_query", "compress", "decompress"),
}
_DECOMPRESSORS = {"gzip": cramjam.gzip, "lz4": cramjam.lz4, "zstd": cramjam.zstd, "br": cramjam.brotli}
# The engine has the defaults of clickhouse-local, where they differ from a server's.
_SERVER_DEFAULTS = ("implicit_select", "0"), ("allow_introspection_functions", "0")
_DISCONNECT_CHECK_SECONDS = 0.1
_ERROR_CODE = re.compile(r"Code: (\d+)")


class _Query(NamedTuple):
    """The leading arguments of `Engine.run`."""

    session: Session
    chunks: list[bytes]
    parameters: dict[str, str]
    output_format: str


class EmbeddedServer:
    """An ASGI application. On creation, it drops `database` if the engine has detached corrupt parts."""

    def __init__(self, engine: Engine, database: str, user: str, password: str) -> None:
        self._integrity_checker = integrity.IntegrityChecker(engine, database)
        self._integrity_checker.check_detached_parts()
        self._engine = engine
        self._limits = HttpLimits.load(engine)
        self._query_cache = query_cache.QueryCache()
        self._credentials = f"{user}:{password}".encode()
        self._executor = ThreadPoolExecutor(16)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._handle_request(Request(scope, receive))
        except ClientDisconnect:
            return
        except (RuntimeError, ValueError, HTTPException, cramjam.DecompressionError) as error:
            response = _create_error_response(500, str(error))
            if integrity.is_corruption_error(str(error)):
                response.background = BackgroundTask(self._check_integrity)
        await response(scope, receive, send)

    async def _handle_request(self, request: Request) -> Response:
        if request.method == "GET" and not request.scope["query_string"]:
            return Response("Ok.\n")
        self._limits.validate_query_string(request.scope["query_string"])
        arguments = dict(request.query_params)
        # Only a browser sends Origin, and no web page is a legitimate client.
        if "origin" in request.headers or not self._is_authenticated(request, arguments):
            return _create_error_response(
                403, "Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)"
            )

        body_chunks = await self._read_body(request, arguments)
        cached_table = arguments.pop(query_cache.CACHE_TAG_SETTING, None)
        query = _build_query(request, arguments, body_chunks)
        if cached_table:
            result = await self._run_cached_query(query, request.receive, cached_table)
        else:
            result = await self._run_query(query, request.receive)
        summary = f'{{"written_rows":"{result.written_rows}"}}'
        return Response(result.body, headers={"X-ClickHouse-Summary": summary}, media_type="text/plain")

    async def _read_body(self, request: Request, arguments: dict[str, str]) -> list[bytes]:
        """Return the decompressed body in chunks. The fields of a form are added to `arguments` instead."""
        if request.headers.get("content-type", "").startswith("multipart/form-data"):
            form = await request.form(max_files=0, max_fields=2**20, max_part_size=2**30)
            fields = {name: str(value) for name, value in form.items()}
            self._limits.validate_fields([(name.encode(), value.encode()) for name, value in fields.items()])
            arguments.update(fields)
            return []
        chunks = [chunk async for chunk in request.stream()]
        if decompressor := _DECOMPRESSORS.get(request.headers.get("content-encoding", "")):
            return [bytes(decompressor.decompress(b"".join(chunks)))]
        return chunks

    async def _run_query(self, query: _Query, receive: Receive) -> QueryResult:
        cancellation = Cancellation()
        with self._query_cache.track_statement(query.chunks[0]):
            result = asyncio.get_running_loop().run_in_executor(
                self._executor, self._engine.run, *query, cancellation
            )
            if query_cache.is_read_statement(query.chunks[0]) or ("readonly", "2") in query.session.settings:
                await _interrupt_on_disconnect(result, receive, cancellation)
            return await result

    async def _run_cached_query(self, query: _Query, receive: Receive, table: str) -> QueryResult:
        entries = self._query_cache.get_table_entries(table)
        key = query.session, *query.chunks, *query.parameters.items(), query.output_format
        if (body := entries.get(key)) is None:
            body = entries[key] = (await self._run_query(query, receive)).body
        return QueryResult(body)

    async def _check_integrity(self) -> None:
        with self._query_cache.track_statement(b"DROP DATABASE"):  # the check may drop it
            await asyncio.get_running_loop().run_in_executor(
                self._executor, self._integrity_checker.check_tables
            )

    def _is_authenticated(self, request: Request, arguments: dict[str, str]) -> bool:
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                credentials = base64.b64decode(encoded)
            except binascii.Error:
                return False
        else:
            user = request.headers.get("x-clickhouse-user") or arguments.get("user", "default")
            password = request.headers.get("x-clickhouse-key") or arguments.get("password", "")
            credentials = f"{user}:{password}".encode()
        return hmac.compare_digest(credentials, self._credentials)


def _build_query(request: Request, arguments: dict[str, str], body_chunks: list[bytes]) -> _Query:
    """Split `arguments` into the statement, its parameters and its settings. Modifies `arguments`."""
    if "query" in arguments:
        chunks = [arguments["query"].encode() + b"\n", *body_chunks]
    else:
        chunks = [b"".join(body_chunks)]
    parameter_names = [name for name in arguments if name.startswith("param_")]
    parameters = {name.removeprefix("param_"): arguments.pop(name) for name in parameter_names}
    if request.method == "GET" and arguments.get("readonly", "0") == "0":
        arguments["readonly"] = "2"
    if "readonly" in arguments:
        arguments["readonly"] = arguments.pop("readonly")  # last, because it can forbid other settings
    settings = (
        *_SERVER_DEFAULTS,
        integrity.MIN_FREE_DISK_SETTING,
        *(pair for pair in arguments.items() if pair[0] not in _PROTOCOL_PARAMETERS),
    )
    database = arguments.get("database") or request.headers.get("x-clickhouse-database", "")
    output_format = arguments.get("default_format") or request.headers.get("x-clickhouse-format", "TSV")
    return _Query(Session(database, settings), chunks, parameters, output_format)


async def _interrupt_on_disconnect(
    result: asyncio.Future[QueryResult], receive: Receive, cancellation: Cancellation
) -> None:
    """Return once `result` is done. Only a slow query pays for a task that watches the connection."""
    await asyncio.wait([result], timeout=_DISCONNECT_CHECK_SECONDS)
    if result.done():
        return
    disconnect = asyncio.ensure_future(receive())  # the body has been read, so nothing else can arrive
    try:
        while not result.done():
            if disconnect.done():
                cancellation.interrupt()
            await asyncio.wait([result], timeout=_DISCONNECT_CHECK_SECONDS)
    finally:
        disconnect.cancel()


def _create_error_response(status: int, message: str) -> Response:
    code = _ERROR_CODE.search(message)
    headers = {"X-ClickHouse-Exception-Code": code[1] if code else "1002"}
    return Response(message + "\n", status, headers, media_type="text/plain")


def main() -> None:
    """Serve the engine in the working directory, on the inherited socket whose descriptor is argv[1]."""
    settings = Settings.load(os.environ)
    engine = Engine("data")
    integrity.exit_on_file_size_limit()
    server = EmbeddedServer(
        engine, settings.clickhouse_database, settings.clickhouse_user, settings.clickhouse_password
    )
    config = uvicorn.Config(
        server,
        http=LongUriProtocol,
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
    )
    try:
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    finally:
        engine.close()


if __name__ == "__main__":
    main()
