"""Minimal HTTP clients, because they share CPU with the system under test. They connect only to loopback."""

import asyncio
import re
import socket
import time
from collections import Counter

import uvloop

_CONTENT_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_FRAME_ID = re.compile(rb"\nid: (\d+)\n")


def build_request(method, path, token, body=b""):
    head = (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def _get_response_size(received):
    """Return the size of the response in `received`, or None while it is incomplete."""
    head_end = received.find(b"\r\n\r\n")
    if head_end < 0:
        return None
    if length := _CONTENT_LENGTH.search(received, 0, head_end):
        size = head_end + 4 + int(length[1])
        return size if len(received) >= size else None
    return len(received) if received.endswith(b"\r\n0\r\n\r\n") else None


class Connection:
    """A blocking connection for measuring the latency of sequential requests."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def time_request(self, request):
        """Return `(seconds until the last byte, status, body)`."""
        received, started = bytearray(), time.perf_counter()
        self.socket.sendall(request)
        while _get_response_size(received) is None:
            received += self.socket.recv(1 << 20) or _raise_disconnected()
        seconds = time.perf_counter() - started
        head, _, body = bytes(received).partition(b"\r\n\r\n")
        return seconds, int(head[9:12]), body if _CONTENT_LENGTH.search(head) else _decode_chunked(body)


def _raise_disconnected():
    raise ConnectionError("The server closed the connection.")


def _decode_chunked(body):
    parts, position = [], 0
    while size := int(body[position : (start := body.index(b"\r\n", position) + 2)], 16):
        parts.append(body[start : start + size])
        position = start + size + 2
    return b"".join(parts)


class _ClosedLoopClient(asyncio.Protocol):
    def __init__(self, request_factory, statuses, done):
        self._request_factory, self._statuses, self._done = request_factory, statuses, done
        self._received = b""

    def connection_made(self, transport):
        self._transport = transport
        self._send_next_request()

    def data_received(self, data):
        self._received += data
        if _get_response_size(self._received) is not None:
            self._statuses[int(self._received[9:12])] += 1
            self._received = b""
            self._send_next_request()

    def connection_lost(self, _):
        self._done.set_result(None)

    def _send_next_request(self):
        if request := self._request_factory():
            self._transport.write(request)
        else:
            self._transport.close()


def send_closed_loop(port, connections, request_factory, seconds):
    """Send on each connection as soon as its previous response arrives. Return the count of each status."""
    statuses, deadline = Counter(), time.monotonic() + seconds

    def get_next_request():
        return request_factory() if time.monotonic() < deadline else None

    async def run_clients():
        loop = asyncio.get_running_loop()
        futures = [loop.create_future() for _ in range(connections)]
        for done in futures:
            await loop.create_connection(
                lambda done=done: _ClosedLoopClient(get_next_request, statuses, done), "127.0.0.1", port
            )
        await asyncio.wait_for(asyncio.gather(*futures), seconds + 120)

    uvloop.run(run_clients())
    return statuses


class _FixedRateClient(asyncio.Protocol):
    """Returns itself to the `idle` queue when its response is complete."""

    def __init__(self, idle):
        self._idle, self._received = idle, bytearray()

    def connection_made(self, transport):
        self.transport = transport
        self._idle.put_nowait(self)

    def send_request(self, request, due, responses):
        self._due, self._responses = due, responses
        self.transport.write(request)

    def data_received(self, data):
        self._received += data
        if _get_response_size(self._received) is not None:
            self._responses.append((time.time() - self._due, int(self._received[9:12])))
            self._received.clear()
            self._idle.put_nowait(self)


async def send_at_fixed_rate(port, rate, seconds, build_next_request, connections=128):
    """Return latencies in seconds, measured from each request's due time to avoid coordinated omission."""
    loop, idle, responses = asyncio.get_running_loop(), asyncio.Queue(), []
    for _ in range(connections):
        await loop.create_connection(lambda: _FixedRateClient(idle), "127.0.0.1", port)
    async with asyncio.timeout(seconds + 120):
        started = time.time()
        for index in range(int(rate * seconds)):
            if (delay := (due := started + index / rate) - time.time()) > 0:
                await asyncio.sleep(max(delay, 0.001))
            (await idle.get()).send_request(build_next_request(due), due, responses)
        for _ in range(connections):
            (await idle.get()).transport.close()
    assert {status for _, status in responses} <= {200, 202}, Counter(status for _, status in responses)
    return [seconds for seconds, _ in responses]


class Subscriber(asyncio.Protocol):
    """Records the arrival time of sequences. It parses every frame only with `records_sequences`."""

    def __init__(self, request, records_sequences):
        self.opened = asyncio.Event()
        self.arrivals = [(0, 0)]  # (sequence, arrival time)
        self.sequences = [] if records_sequences else None
        self._request, self._tail = request, b""

    def connection_made(self, transport):
        self.transport = transport
        transport.write(self._request)

    def data_received(self, data):
        self.opened.set()
        text = self._tail + data if self._tail else data
        end = text.rfind(b"\n\n")
        self._tail = b"" if text.endswith(b"\n\n\r\n") else text[end + 1 :]
        if end >= 0:
            last = _FRAME_ID.search(text, max(text.rfind(b"\ndata: ", 0, end) - 24, 0))
            self.arrivals.append((int(last[1]), time.time()))
            if self.sequences is not None:
                self.sequences += map(int, _FRAME_ID.findall(text, 0, end))


async def subscribe(port, request, *, records_sequences):
    loop = asyncio.get_running_loop()
    _, subscriber = await loop.create_connection(
        lambda: Subscriber(request, records_sequences), "127.0.0.1", port
    )
    await subscriber.opened.wait()
    return subscriber
