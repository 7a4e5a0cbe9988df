"""The ClickHouse client. Transient failures raise UnavailableError, and all others QueryError."""

import asyncio
import functools
import itertools
import logging
import math
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from typing import Any, cast
from urllib.parse import urlsplit

import aiohttp
import clickhouse_connect
import msgspec
from clickhouse_connect.driver.asyncclient import AsyncClient
from clickhouse_connect.driver.exceptions import ClickHouseError

from thalweg_infra.clickhouse.errors import AUTHENTICATION_ERRORS, QUORUM_ERRORS, QueryError, classify_error
from thalweg_infra.clickhouse.parameters import split_large_parameters
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.settings import Settings

# clickhouse-connect logs every failed request, whereas callers log an outage once.
logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)

MIN_SERVER_VERSION = (26, 3)

_ROWS_PER_CHUNK = 200
_MIN_DDL_TIMEOUT_SECONDS = 180  # the default of `distributed_ddl_task_timeout`
_MAX_QUORUM_RETRY_DELAY_SECONDS = 0.05
_SESSION_SETTINGS: dict[str, Any] = {
    "async_insert": 0,
    "deduplicate_insert": "disable",  # or materialized views would miss the retry of a partial insert
    "select_sequential_consistency": 1,  # ClickHouse Cloud needs it, and has no cluster name to detect it by
    "cancel_http_readonly_queries_on_client_close": 1,
    "output_format_json_quote_64bit_integers": 0,
    "output_format_parallel_formatting": 0,
    "max_threads": 1,  # queries are small, and starting threads would be much of their latency
    "enable_multiple_prewhere_read_steps": 0,  # planning them takes longer than they save a small query
    "wait_end_of_query": 1,  # so that an error cannot arrive as the tail of a result
}
ALL_CORES_CLAUSE = "SETTINGS max_threads = 0"  # append to a query that can scan many rows
# Sequential consistency has no effect with parallel quorum inserts.
_CLUSTER_SETTINGS = {"insert_quorum": "auto", "insert_quorum_parallel": 0}
_READ_ONLY_SETTINGS = {"readonly": 2}  # a server cancels only read-only queries when their client disconnects


class ClickHouse:
    """Connects on first use, so that a process can start while ClickHouse is down.

    `timeout` bounds each call, in the client and on the server.
    """

    def __init__(self, settings: Settings, *, timeout: float) -> None:
        self._settings = settings
        self._url = urlsplit(settings.require("clickhouse_url"))
        self._timeout = timeout
        self._client: AsyncClient | None = None
        self._connect_lock = asyncio.Lock()

    async def query_raw(
        self, sql: str, output_format: str, *, cached_table: str | None = None, **parameters: Any
    ) -> bytes:
        """Return the response body in `output_format`.

        If `sql` reads only one small table, name it in `cached_table`: the embedded server then caches the
        result until the next write to that table.
        """
        settings = (
            _READ_ONLY_SETTINGS | {"query_cache_tag": cached_table} if cached_table else _READ_ONLY_SETTINGS
        )
        sql, parameters = split_large_parameters(sql, parameters)
        return await self._send_request(
            lambda client: client.raw_query(sql, parameters, settings, output_format)
        )

    async def query_rows[T](self, row_type: type[T], sql: str, **parameters: Any) -> list[T]:
        """Return the rows as `row_type`, a tuple type. Select a `bytes` field with `base64Encode`."""
        lines = await self.query_raw(sql, "JSONCompactEachRow", **parameters)
        return _get_row_decoder(cast(Hashable, row_type)).decode_lines(lines)

    async def query_scalar(self, sql: str, **parameters: Any) -> int:
        return int(await self.query_raw(sql, "TabSeparated", **parameters))

    async def insert(self, table: str, rows: Sequence[Any]) -> None:
        """Insert `rows`, named tuples whose fields are the column names. They are durable on return."""

        def send_rows(client: AsyncClient) -> Awaitable[object]:
            body: Any = _encode_rows(rows) if len(rows) <= _ROWS_PER_CHUNK else _iter_encoded_chunks(rows)
            return client.raw_insert(table, rows[0]._fields, body, fmt="MsgPack")

        if rows:
            await self._send_request(send_rows)

    async def mutate(self, sql: str, **parameters: Any) -> None:
        """Run an `ALTER TABLE ... DELETE` statement."""
        await self._send_request(lambda client: client.raw_query(sql, parameters))

    async def execute(self, sql: str) -> bytes:
        """Run a statement that names its own database, which need not exist yet."""
        timeout = max(self._timeout, _MIN_DDL_TIMEOUT_SECONDS)
        settings = {"max_execution_time": math.ceil(timeout)}
        return await self._send_request(
            lambda client: client.raw_query(sql, settings=settings, use_database=False), timeout
        )

    async def run_operator_query(self, sql: str, output_format: str | None) -> bytes:
        """Run an operator's statement, read-only if it has an `output_format`.

        Raises QueryError with the server's message for every error code, because nothing retries it.
        """
        settings = _READ_ONLY_SETTINGS | {"max_threads": 0} if output_format else {}
        try:
            return await self._send_request(
                lambda client: client.raw_query(sql, settings=settings, fmt=output_format)
            )
        except UnavailableError as error:
            if isinstance(cause := error.__cause__, ClickHouseError) and getattr(cause, "code", None):
                raise QueryError.from_response(cause) from None
            raise

    async def __aenter__(self) -> ClickHouse:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._client is not None:
            await self._client.close()

    async def _send_request[T](
        self, send: Callable[[AsyncClient], Awaitable[T]], timeout: float | None = None
    ) -> T:
        """Call `send`, retrying quorum errors until `timeout`, and classify any other error."""
        timeout, quorum_error = timeout or self._timeout, None
        try:
            async with asyncio.timeout(timeout):
                while True:  # not tenacity, whose overhead would apply to every query
                    try:
                        return await send(self._client or await self._connect())
                    except ClickHouseError as error:
                        if getattr(error, "code", None) not in QUORUM_ERRORS:
                            raise
                        quorum_error = error
                    await asyncio.sleep(random.uniform(0, _MAX_QUORUM_RETRY_DELAY_SECONDS))
        except TimeoutError as error:
            if quorum_error:
                raise classify_error(quorum_error) from quorum_error
            raise UnavailableError(f"A ClickHouse request timed out after {timeout:g} s.") from error
        except (ClickHouseError, aiohttp.ClientError, OSError) as error:
            if self._client is None and getattr(error, "code", None) in AUTHENTICATION_ERRORS:
                raise ConfigurationError(
                    f"ClickHouse at {self._url.netloc} refused the user or password."
                ) from None
            if self._client is None and "CERTIFICATE_VERIFY_FAILED" in f"{error} {error.__cause__}":
                problem = "has a certificate that is not trusted: see THALWEG_CLICKHOUSE_CA_FILE"
                raise ConfigurationError(f"ClickHouse at {self._url.netloc} {problem}.") from None
            classified = classify_error(error)
            raise classified from (None if isinstance(classified, QueryError) else error)

    async def _connect(self) -> AsyncClient:
        settings, secure = self._settings, self._url.scheme == "https"
        async with self._connect_lock:
            if self._client is None:
                client = await clickhouse_connect.get_async_client(
                    host=self._url.hostname,
                    port=self._url.port or (443 if secure else 80),
                    proxy_path=self._url.path.rstrip("/"),
                    secure=secure,
                    ca_cert=settings.clickhouse_ca_file and str(settings.clickhouse_ca_file),
                    username=settings.clickhouse_user,
                    password=settings.clickhouse_password,
                    autogenerate_session_id=False,
                    autogenerate_query_id=False,
                    compress=False,
                    send_receive_timeout=math.ceil(max(self._timeout, _MIN_DDL_TIMEOUT_SECONDS)) + 1,
                    keepalive_timeout=2,  # below the idle time after which servers close a connection
                )
                try:
                    self._configure_client(client)
                except BaseException:
                    await client.close()
                    raise
                self._client = client
        return self._client

    def _configure_client(self, client: AsyncClient) -> None:
        # Before the settings, which an older server would refuse with a less useful error.
        require_server_version(client.server_version or "")
        session_settings = _SESSION_SETTINGS | {"max_execution_time": math.ceil(self._timeout)}
        for name, value in (
            session_settings | (_CLUSTER_SETTINGS if self._settings.clickhouse_cluster else {})
        ).items():
            client.set_client_setting(name, value)
        client.database = self._settings.clickhouse_database


def require_server_version(version: str) -> None:
    """Raise ConfigurationError if `version`, such as `26.3.1.2`, is below MIN_SERVER_VERSION."""
    if tuple(int(part) for part in version.split(".")[:2] if part.isdigit()) < MIN_SERVER_VERSION:
        major, minor = MIN_SERVER_VERSION
        raise ConfigurationError(
            f"The ClickHouse server has version {version}, and Thalweg needs {major}.{minor} or later."
        )


@functools.cache
def _get_row_decoder(row_type: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(row_type)


async def _iter_encoded_chunks(rows: Sequence[Any]) -> AsyncIterator[bytes]:
    """Stream a large insert: a single buffer would be copied four times, each time into new pages."""
    for start in range(0, len(rows), _ROWS_PER_CHUNK):
        yield _encode_rows(rows[start : start + _ROWS_PER_CHUNK])


def _encode_rows(rows: Sequence[Any]) -> bytes:
    """Return `rows` in ClickHouse's MsgPack format: the concatenated values, without an array header."""
    values = list(itertools.chain.from_iterable(rows))
    array_header_bytes = 1 if len(values) < 2**4 else 3 if len(values) < 2**16 else 5
    return msgspec.msgpack.encode(values)[array_header_bytes:]
