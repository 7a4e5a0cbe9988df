"""The HTTP client of a running Thalweg."""

import functools
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any
from urllib.parse import urlencode, urlsplit
lazy from urllib.request import getproxies, proxy_bypass

import click
import msgspec
lazy import urllib3
lazy from urllib3.exceptions import HTTPError

from thalweg_cli.options import create_option, data_dir_option, load_settings
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.logging_config import escape_unprintable
lazy from thalweg_infra.auth.signing_keys import load_signing_keys
lazy from thalweg_infra.auth.tokens import create_operator_token, sign_token

DEFAULT_WORKSPACE = "default"

_RETRYABLE_STATUSES = (408, 500, 502, 503, 504)
_INITIAL_RETRY_TIMEOUT_SECONDS = 1  # applies until the first response, so that a wrong URL fails quickly
_NOTICE_AFTER_SECONDS = 5
_MAX_RETRY_DELAY_SECONDS = 2


class ApiRequestError(Exception):
    """An error response. `detail` is the object of that name in its body, and empty if the body has none."""

    def __init__(self, status: int, message: str, detail: dict[str, Any]) -> None:
        super().__init__(message)
        self.status = status
        self.detail = detail


def with_api_client(command: Callable[..., None]) -> Callable[..., None]:
    """Add the connection options to `command`, and pass it an ApiClient as its first argument."""

    @create_option("--url", help="Thalweg's base URL.  [default: the local stack]")
    @create_option("--token", help="Not needed for the local stack.")
    @create_option("--workspace", help="For an unscoped token or the local stack.  [default: default]")
    @data_dir_option
    @functools.wraps(command)
    def run_with_client(
        url: str | None, token: str | None, workspace: str | None, data_dir: str | None, **flags: Any
    ) -> None:
        with closing(ApiClient(url, token, workspace, data_dir)) as api:
            command(api, **flags)

    return run_with_client


class ApiClient:
    """A thread-safe client. Every API request is safe to repeat, so transient failures are retried.

    Requests raise UnavailableError after `retry_timeout_seconds`, and ApiRequestError for a status that is
    not retryable.
    """

    def __init__(
        self, url: str | None, token: str | None, workspace: str | None, data_dir: str | None
    ) -> None:
        if url is not None and token is None:
            raise ConfigurationError("`--url` requires `--token`.")
        if url is not None and not re.fullmatch(r"https?://[^\s@?#/]+(/[^\s?#]*)?", url):
            raise ConfigurationError(
                "`--url` must be an HTTP or HTTPS URL such as https://thalweg.example.com."
            )
        if token is not None and not re.fullmatch(r"\s*[\w.=-]+\s*", token, re.ASCII):
            raise ConfigurationError(
                "`--token` must contain only the token, as `thalweg token create` prints it."
            )
        self.retry_timeout_seconds = 10.0
        self.url = (url or load_settings(data_dir=data_dir).url).rstrip("/")
        self.workspace = workspace if token else workspace or DEFAULT_WORKSPACE
        self.token = token and token.strip()
        self._data_dir = data_dir
        self._pool = _create_pool(self.url)
        self._has_reached_server = False
        self._closed = threading.Event()

    def get(self, path: str, **parameters: object) -> Any:
        return msgspec.json.decode(self.call("GET", path, **parameters))

    def call(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
        /,
        **parameters: object,
    ) -> bytes:
        return self._send_with_retries(method, path, body, headers or {}, parameters, stream=False).data

    def stream(self, path: str, **parameters: object) -> tuple[dict[str, str], Iterator[bytes]]:
        """Return the headers, with lower-case names, and the body's chunks. A disconnect ends the chunks."""
        response = self._send_with_retries("GET", path, None, {}, parameters, stream=True)

        def iter_chunks() -> Iterator[bytes]:
            try:
                yield from iter(lambda: response.read1(1 << 20), b"")
            except HTTPError:
                return
            finally:
                response.close()

        return {name.lower(): value for name, value in response.headers.items()}, iter_chunks()

    def close(self) -> None:
        """Make requests in other threads raise UnavailableError before their next attempt."""
        self._closed.set()

    def _send_with_retries(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        parameters: dict[str, object],
        *,
        stream: bool,
    ) -> urllib3.BaseHTTPResponse:
        query = {
            name: value
            for name, value in (parameters | {"workspace_id": self.workspace}).items()
            if value is not None
        }
        url = f"{self.url}{path}?{urlencode(query)}"
        # Importing tenacity for this loop would add 7 ms to the startup of every API command.
        start_time, delay_seconds, has_printed_notice = time.monotonic(), 0.0, False
        while not self._closed.wait(delay_seconds):
            try:
                return self._send_once(method, url, body, headers, stream=stream)
            except UnavailableError as error:
                elapsed_seconds = time.monotonic() - start_time
                if elapsed_seconds > (
                    self.retry_timeout_seconds if self._has_reached_server else _INITIAL_RETRY_TIMEOUT_SECONDS
                ):
                    raise
                if elapsed_seconds > _NOTICE_AFTER_SECONDS and not has_printed_notice:
                    click.echo(f"Retrying: {error}", err=True)
                    has_printed_notice = True
            delay_seconds = min(delay_seconds * 2 + 0.1, _MAX_RETRY_DELAY_SECONDS)
        raise UnavailableError("The command was interrupted.")

    def _send_once(
        self, method: str, url: str, body: bytes | None, headers: dict[str, str], *, stream: bool
    ) -> urllib3.BaseHTTPResponse:
        """Raise UnavailableError for a failure that is retryable, and ApiRequestError for any other."""
        token = self.token or _sign_operator_token(self._data_dir, int(time.time()))
        headers = headers | {"Authorization": f"Bearer {token}"}
        try:
            response = self._pool.request(
                method, url, body=body, headers=headers, redirect=False, preload_content=not stream
            )
            if response.status < 300:
                self._has_reached_server = True
                return response
            response_error = self._parse_error(response)
        except HTTPError as error:
            cause = escape_unprintable(error.__cause__ or error)
            raise UnavailableError(f"No response from Thalweg at {self.url} ({cause}).") from None
        if response.status not in _RETRYABLE_STATUSES:
            raise response_error
        self._has_reached_server = True
        raise UnavailableError(str(response_error))

    def _parse_error(self, response: urllib3.BaseHTTPResponse) -> ApiRequestError:
        try:
            detail = msgspec.json.decode(response.data)["detail"]
            is_mismatch = detail["code"] == "workspace_token_mismatch"
            hint = (
                " On the server's machine, unset THALWEG_TOKEN to act as the operator." if is_mismatch else ""
            )
            return ApiRequestError(response.status, escape_unprintable(detail["message"]) + hint, detail)
        except msgspec.DecodeError, KeyError, TypeError:
            return ApiRequestError(
                response.status, f"{self.url} responded with status {response.status}.", {}
            )


@functools.lru_cache(1)
def _sign_operator_token(data_dir: str | None, _current_second: int) -> str:
    """Return an operator token. Read access to the signing key already implies full access.

    `_current_second` expires the cached token each second, because the key can be rotated.
    """
    return sign_token(create_operator_token(), load_signing_keys(load_settings(data_dir=data_dir))[0])


def _create_pool(url: str) -> urllib3.PoolManager:
    parts = urlsplit(url)
    pool_options: dict[str, Any] = {
        "maxsize": 4,
        "retries": False,
        "timeout": urllib3.Timeout(connect=5, read=45),
    }
    proxy = getproxies().get(parts.scheme)
    if proxy and parts.hostname not in ("127.0.0.1", "::1", "localhost") and not proxy_bypass(parts.netloc):
        return urllib3.ProxyManager(proxy, **pool_options)
    return urllib3.PoolManager(**pool_options)
