"""Retrying operations during an outage of a dependency."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from thalweg_infra.errors import UnavailableError

log = logging.getLogger(__name__)

_INITIAL_DELAY_SECONDS = 0.05
_BACKOFF_FACTOR = 1.5
_MAX_DELAY_SECONDS = 2.0
_LOG_AFTER_SECONDS = 15

# If set, it holds the latest error of each operation that this task or its children are retrying.
pending_retries: ContextVar[dict[object, str]] = ContextVar("pending_retries")


async def retry_until_available[T](description: str, operation: Callable[[], Awaitable[T]]) -> T:
    """Return the result of `operation`, retrying UnavailableError with exponential backoff and no limit.

    An outage that exceeds `_LOG_AFTER_SECONDS` is logged once, and again when it ends. `description` is a
    verb phrase for those log lines, such as "read the control plane".
    """
    delay, is_logged, started_at = _INITIAL_DELAY_SECONDS, False, time.monotonic()
    error_messages, key = pending_retries.get({}), object()
    try:
        while True:
            try:
                result = await operation()
            except UnavailableError as error:
                error_messages[key] = f"Cannot {description}. {error}"
                if time.monotonic() - started_at > _LOG_AFTER_SECONDS and not is_logged:
                    is_logged = True
                    log.warning("Cannot %s, retrying. %s %s", description, error, error.__cause__ or "")
                await asyncio.sleep(delay)
                delay = min(delay * _BACKOFF_FACTOR, _MAX_DELAY_SECONDS)
            else:
                if is_logged:
                    log.warning("Retry succeeded: %s.", description)
                return result
    finally:
        error_messages.pop(key, None)


async def gather_all(*operations: Awaitable[object]) -> None:
    """Await all `operations`, and only then raise the first error, so that none overlaps with a retry."""
    for result in await asyncio.gather(*operations, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
