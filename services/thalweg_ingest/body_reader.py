"""Reading of request bodies, with limits on size, time and total memory."""

import asyncio
import gzip
import io
import time
import zlib
from collections import Counter
from typing import Self

from starlette.types import Message, Receive

from thalweg_http.errors import ApiError
from thalweg_infra.errors import UnavailableError
from thalweg_schemas.limits import MAX_BODY_BYTES, MIB

_MAX_RESERVED_BYTES = 256 * MIB
_MAX_SMALL_BODY_BYTES = 256 * 1024
_MIN_RESERVATION_BYTES = 16_384  # also limits the number of concurrent small requests
_BODY_TIMEOUT_SECONDS = 60
_IDLE_TIMEOUT_SECONDS = 10


class MemoryLimiter:
    """Accounts for the memory of all request bodies in this process."""

    def __init__(self) -> None:
        self.free_bytes = _MAX_RESERVED_BYTES
        self.reserved_bytes_by_workspace: Counter[str] = Counter()


class RequestBodyReader:
    """Reads one body. Its memory stays reserved in the MemoryLimiter until the context exits."""

    __slots__ = ("_limiter", "_max_body_bytes", "_reserved_bytes", "_workspace")

    def __init__(self, limiter: MemoryLimiter, workspace: str, max_body_bytes: int) -> None:
        self._max_body_bytes = max_body_bytes
        self._limiter = limiter
        self._workspace = workspace
        self._reserved_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, exception: object, traceback: object) -> None:
        self._limiter.free_bytes += self._reserved_bytes
        self._limiter.reserved_bytes_by_workspace[self._workspace] -= self._reserved_bytes

    async def read_body(
        self, receive: Receive, content_length: int, *, is_gzipped: bool, is_buffered: bool
    ) -> bytes:
        """Return the decompressed body.

        Raise ApiError if it is too large, too slow, incomplete or invalid gzip, and UnavailableError if the
        memory limit is reached. `is_buffered` skips the timeout, whose timer costs as much as the read.
        """
        self._reserve_memory(max(content_length, _MIN_RESERVATION_BYTES))
        chunks, received_bytes, has_more = [], 0, True
        deadline = time.monotonic() + _BODY_TIMEOUT_SECONDS
        while has_more:
            message = await (receive() if is_buffered else _receive_with_timeout(receive, deadline))
            if message["type"] != "http.request":
                raise ApiError("invalid_content_length", "The connection closed before the end of the body.")
            chunks.append(message["body"])
            self._reserve_memory(received_bytes := received_bytes + len(chunks[-1]))
            has_more = message["more_body"]
        body = b"".join(chunks)
        if is_gzipped:
            body = _decompress_gzip(body, self._max_body_bytes)
            self._reserve_memory(len(body))
        return body

    def _reserve_memory(self, total_bytes: int) -> None:
        if total_bytes <= self._reserved_bytes:
            return
        if total_bytes > self._max_body_bytes:
            raise create_too_large_error(self._max_body_bytes)
        limiter, additional_bytes = self._limiter, total_bytes - self._reserved_bytes
        # A large body must leave as much free as its workspace has reserved, so that other workspaces and
        # small bodies are not starved.
        is_large = total_bytes > _MAX_SMALL_BODY_BYTES
        headroom_bytes = limiter.reserved_bytes_by_workspace[self._workspace] if is_large else 0
        if additional_bytes > limiter.free_bytes - headroom_bytes:
            raise UnavailableError("This server has reached its memory limit for request bodies.")
        limiter.free_bytes -= additional_bytes
        limiter.reserved_bytes_by_workspace[self._workspace] += additional_bytes
        self._reserved_bytes = total_bytes


def create_too_large_error(max_body_bytes: int) -> ApiError:
    reason = "" if max_body_bytes == MAX_BODY_BYTES else ", because Kafka limits the size of a message"
    return ApiError("openlineage_body_too_large", f"A body may be {max_body_bytes:,} bytes at most{reason}.")


async def _receive_with_timeout(receive: Receive, deadline: float) -> Message:
    try:
        async with asyncio.timeout(min(_IDLE_TIMEOUT_SECONDS, deadline - time.monotonic())):
            return await receive()
    except TimeoutError:
        raise ApiError(
            "request_timeout",
            f"The body timed out: the limit is {_BODY_TIMEOUT_SECONDS} s in total "
            f"and {_IDLE_TIMEOUT_SECONDS} s without data.",
        ) from None


def _decompress_gzip(compressed: bytes, max_body_bytes: int) -> bytes:
    """Return at most `max_body_bytes` + 1 bytes, so that a decompression bomb cannot exhaust memory."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(compressed)).read(max_body_bytes + 1)
    except OSError, EOFError, zlib.error:
        raise ApiError("openlineage_invalid_gzip", "The body is not valid gzip.") from None
