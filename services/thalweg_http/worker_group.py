"""Worker processes that share a port. The one that receives `/readyz` or `/metrics` reports for all."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from thalweg_infra.errors import UnavailableError

_READINESS_REQUEST, _METRICS_REQUEST = b"r", b"m"
_READY_RESPONSE, _NOT_READY_RESPONSE = b"yes", b"no"
_PEER_TIMEOUT_SECONDS = 3.5


class WorkerGroup(NamedTuple):
    socket_directory: Path  # private; contains one Unix socket per worker
    size: int
    worker_index: int

    async def serve_peers(
        self, check_ready: Callable[[], Awaitable[None]], metrics: CollectorRegistry
    ) -> None:
        """Respond to the readiness and metrics requests of the group until cancelled."""

        async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer):
                if await reader.read(1) == _METRICS_REQUEST:
                    writer.write(generate_latest(metrics))
                else:
                    (error,) = await asyncio.gather(check_ready(), return_exceptions=True)
                    writer.write(_NOT_READY_RESPONSE if error else _READY_RESPONSE)

        socket_path = self.socket_directory / str(self.worker_index)
        with closing(await asyncio.start_unix_server(handle_connection, socket_path)):
            await asyncio.Future()

    async def require_ready(self) -> None:
        """Raise UnavailableError unless every worker is ready."""
        if set(await self._broadcast_request(_READINESS_REQUEST)) != {_READY_RESPONSE}:
            raise UnavailableError("A worker of this server is not ready.")

    async def collect_metrics(self) -> Collector:
        """Return the metrics of all reachable workers, each with the label `worker`."""
        return _WorkerMetricsCollector(await self._broadcast_request(_METRICS_REQUEST))

    async def _broadcast_request(self, request: bytes) -> list[bytes]:
        """Return the responses by worker index. The response of an unreachable worker is empty."""
        return await asyncio.gather(*(self._send_request(index, request) for index in range(self.size)))

    async def _send_request(self, worker_index: int, request: bytes) -> bytes:
        try:
            async with asyncio.timeout(_PEER_TIMEOUT_SECONDS):
                reader, writer = await asyncio.open_unix_connection(self.socket_directory / str(worker_index))
                with closing(writer):
                    writer.write(request)
                    return await reader.read()
        except OSError:
            return b""


class _WorkerMetricsCollector(Collector):
    def __init__(self, expositions: list[bytes]) -> None:
        self._expositions = expositions

    def collect(self) -> Iterable[Metric]:
        metrics_by_name: dict[str, Metric] = {}
        for worker_index, exposition in enumerate(self._expositions):
            for family in text_string_to_metric_families(exposition.decode()):
                metric = metrics_by_name.setdefault(
                    family.name, Metric(family.name, family.documentation, family.type)
                )
                for sample in family.samples:
                    metric.add_sample(
                        sample.name, sample.labels | {"worker": str(worker_index)}, sample.value
                    )
        return metrics_by_name.values()
