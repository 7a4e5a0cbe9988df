"""One subscriber's stream of Server-Sent Events."""

import asyncio
import time
from collections.abc import AsyncIterator

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from thalweg_core.events.broadcaster import EventBroadcaster, Subscriber, encode_frame
from thalweg_http.authorization import READ, Authorizer
from thalweg_http.errors import ApiError
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import events, watermarks
from thalweg_infra.clickhouse.tables.events import EventFilter
from thalweg_infra.errors import UnavailableError
from thalweg_schemas.limits import MAX_PAGE_BYTES, MAX_PAGE_ITEMS
from thalweg_schemas.records.control import Token

# No trailing blank line: httpx-sse would dispatch it as an empty event.
_KEEP_ALIVE_COMMENT = b": keep-alive\n"
_KEEP_ALIVE_INTERVAL_SECONDS = 15
_MIN_TIMER_DELAY_SECONDS = 0.05
_RETRY_DELAY_SECONDS = 1
# Catch-up pages start small and double, so a client that never reads occupies little memory.
_INITIAL_PAGE_DIVISOR = 16
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class EventStream(Response):
    """Sends each matching event after `since_sequence` once and in order. None sends only new events.

    The stream ends when the client disconnects, the token loses access, or the server shuts down.
    """

    def __init__(
        self,
        broadcaster: EventBroadcaster,
        clickhouse: ClickHouse,
        authorizer: Authorizer,
        token: Token,
        event_filter: EventFilter,
        since_sequence: int | None,
    ) -> None:
        super().__init__()
        self._broadcaster = broadcaster
        self._clickhouse = clickhouse
        self._authorizer = authorizer
        self._token = token
        self._event_filter = event_filter
        self._since_sequence = since_sequence
        self._sent_sequence = 0
        self._is_keep_alive_due = True
        self._is_closed = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Subscribe before reading the watermark, so that every later event reaches the channel.
        with self._broadcaster.subscribe(self._event_filter) as (channel, subscriber):
            watermark = await watermarks.get_watermark(self._clickhouse, self._event_filter.workspace)
            channel.initialize_sequence(watermark.last_sequence)
            self._sent_sequence = (
                watermark.last_sequence if self._since_sequence is None else self._since_sequence
            )
            headers = [*_HEADERS, (b"thalweg-since", b"%d" % self._sent_sequence)]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            disconnect_task = asyncio.create_task(self._wait_for_disconnect(receive, subscriber))
            timer_task = asyncio.create_task(self._run_timer(subscriber))
            try:
                async for chunk in self._iter_chunks(subscriber):
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await send({"type": "http.response.body", "body": b""})
            finally:
                disconnect_task.cancel()
                timer_task.cancel()

    async def _iter_chunks(self, subscriber: Subscriber) -> AsyncIterator[bytes]:
        while self._should_continue():
            subscriber.wakeup.clear()
            if self._is_keep_alive_due:
                self._is_keep_alive_due = False
                yield _KEEP_ALIVE_COMMENT
            elif subscriber.is_lagging:
                subscriber.is_lagging = False
                try:
                    async for chunk in self._iter_catch_up_chunks():
                        yield chunk
                except UnavailableError:
                    subscriber.mark_lagging()
                    await asyncio.sleep(_RETRY_DELAY_SECONDS)
            elif chunk := self._drain_live_frames(subscriber):
                yield chunk
            else:
                await subscriber.wakeup.wait()

    def _drain_live_frames(self, subscriber: Subscriber) -> bytes:
        """Return the buffered frames, except those that a catch-up has already sent."""
        sent_sequence = self._sent_sequence
        batches = [batch for batch in subscriber.drain_batches() if batch.last_sequence > sent_sequence]
        if batches:
            self._sent_sequence = batches[-1].last_sequence
        return b"".join([batch.get_frames_after(sent_sequence) for batch in batches])

    async def _iter_catch_up_chunks(self) -> AsyncIterator[bytes]:
        """Yield the unsent events up to the current watermark from ClickHouse. Raises UnavailableError."""
        async with self._broadcaster.catch_up_semaphore:
            watermark = await watermarks.get_watermark(self._clickhouse, self._event_filter.workspace)
            position = await events.find_position(self._clickhouse, watermark, self._sent_sequence)
        page_divisor = _INITIAL_PAGE_DIVISOR
        has_more = position < watermark.event_count

        async def read_chunk() -> bytes:
            nonlocal position, has_more
            page_limits = MAX_PAGE_ITEMS // page_divisor, MAX_PAGE_BYTES // page_divisor
            async with self._broadcaster.catch_up_semaphore:
                page, has_more = await events.read_page(
                    self._clickhouse, self._event_filter, position, watermark.event_count, *page_limits
                )
            if not page or not self._should_continue():
                return b""
            position, self._sent_sequence = page[-1].position, page[-1].sequence
            return b"".join([encode_frame(event.sequence, event.body) for event in page])

        while has_more and self._should_continue():
            yield await read_chunk()
            yield b""  # backpressure: sending this blocks until the previous chunk has drained
            page_divisor = max(page_divisor // 2, 1)
        self._sent_sequence = max(self._sent_sequence, watermark.last_sequence)

    def _should_continue(self) -> bool:
        """Once this returns False it always does: resuming after a denial could skip events."""
        try:
            self._authorizer.validate_token(self._token)
        except ApiError, UnavailableError:
            self._is_closed = True
        has_role = self._authorizer.has_role(self._token, self._event_filter.workspace, READ.min_role)
        if self._broadcaster.is_closing or not has_role:
            self._is_closed = True
        return not self._is_closed

    async def _run_timer(self, subscriber: Subscriber) -> None:
        """Wake the stream for each keep-alive, and when the token expires."""
        while True:
            seconds_until_expiry = max(self._token.expires_at - time.time(), _MIN_TIMER_DELAY_SECONDS)
            await asyncio.sleep(min(_KEEP_ALIVE_INTERVAL_SECONDS, seconds_until_expiry))
            self._is_keep_alive_due = True
            subscriber.wakeup.set()

    async def _wait_for_disconnect(self, receive: Receive, subscriber: Subscriber) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._is_closed = True
        subscriber.wakeup.set()
