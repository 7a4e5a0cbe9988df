"""Status, listing and resubmission of deliveries.

ClickHouse has the deliveries up to the watermark, and the deduplication index has the later ones.
"""

import asyncio
import functools
import time
from collections import deque
from collections.abc import AsyncIterator

from cachetools import FIFOCache

from thalweg_core.errors import ConflictError, DeliveryNotFoundError
from thalweg_core.events.count_cache import IncrementalCountCache
from thalweg_http.service import Context
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import deliveries, watermarks
from thalweg_infra.clickhouse.tables.deliveries import DeliveryDetail, DeliveryFilter, DeliverySummary
from thalweg_infra.deduplication.index import IndexedDelivery
from thalweg_infra.kafka.offset_reader import OffsetReader
from thalweg_ingest.body_reader import create_too_large_error
from thalweg_ingest.delivery_log_writer import DeliveryLogWriter
from thalweg_ingest.handler import IngestHandler
from thalweg_ingest.response_models import Receipt
from thalweg_schemas import request_body
from thalweg_schemas.records.control import Workspace
from thalweg_schemas.records.delivery import create_envelope

_INDEX_SCAN_BATCH_SIZE = 2_000  # deliveries to read before yielding to the event loop
_PREFETCH_OFFSET_COUNT = 100
_MAX_PREFETCHED_DETAILS = 1_000
_MIN_POLL_INTERVAL_SECONDS = 0.005
_MAX_POLL_INTERVAL_SECONDS = 0.25
_RESUBMIT_WAIT_SECONDS = 2
# Part of a resubmission's idempotency key. Increment it only if validation accepts items that it rejected.
_VALIDATION_VERSION = 1


class DeliveryNotProjectedError(ConflictError):
    code = "delivery_not_projected"


class DeliveryNotRejectedError(ConflictError):
    code = "delivery_not_rejected"


class DeliveryStatusService:
    def __init__(
        self, context: Context, log_writer: DeliveryLogWriter, handler: IngestHandler, clickhouse: ClickHouse
    ) -> None:
        self._log_writer = log_writer
        self._handler = handler
        self._clickhouse = clickhouse
        self._max_body_bytes = context.size_limits.max_body_bytes
        self._offset_reader = OffsetReader(context.settings, context.settings.deliveries_topic)
        self._count_cache = IncrementalCountCache(
            functools.partial(deliveries.count_deliveries, clickhouse), origin=-1
        )
        # By workspace and offset
        self._prefetched_details = FIFOCache[tuple[str, int], DeliveryDetail](_MAX_PREFETCHED_DETAILS)
        self._is_stopping = False

    def stop_long_polls(self) -> None:
        """Make current and future calls of `wait_for_detail` return without waiting for the projector."""
        self._is_stopping = True

    async def get_delivery(self, workspace: Workspace, delivery_id: str) -> IndexedDelivery:
        """Raise DeliveryNotFoundError unless `delivery_id` belongs to `workspace`."""
        delivery = await self._log_writer.find_delivery(delivery_id)
        if delivery is None or delivery.envelope.workspace != workspace.name:
            raise DeliveryNotFoundError("This workspace has no delivery with this `id`.")
        return delivery

    async def read_body(self, delivery: IndexedDelivery) -> bytes:
        """Return the unmasked body of `delivery` from Kafka."""
        return await asyncio.to_thread(self._offset_reader.read_value, delivery.partition, delivery.offset)

    async def wait_for_detail(self, delivery: IndexedDelivery, timeout: float) -> DeliveryDetail:
        """Wait up to `timeout` seconds for the projector. After that, the returned state is `accepted`."""
        workspace, offset = delivery.envelope.workspace, delivery.offset
        if detail := self._prefetched_details.pop((workspace, offset), None):
            return detail
        projected_offset = await self._wait_for_watermark(workspace, offset, timeout)
        if projected_offset < offset:
            return DeliveryDetail(_to_accepted_summary(delivery), [], [], [])
        # A client that polls a single-item delivery usually polls the following ones next.
        prefetch_count = _PREFETCH_OFFSET_COUNT if delivery.envelope.item_count == 1 else 0
        details = await deliveries.list_delivery_details(
            self._clickhouse, workspace, offset, min(projected_offset, offset + prefetch_count)
        )
        self._prefetched_details.update({(workspace, detail.summary.offset): detail for detail in details})
        return self._prefetched_details.pop((workspace, offset))

    async def list_deliveries(
        self, partition: int, delivery_filter: DeliveryFilter, max_offset: int, limit: int
    ) -> tuple[list[DeliverySummary], int]:
        """Return the newest `limit` matches up to `max_offset`, and the number of matches at any offset."""
        watermarks_by_partition = await watermarks.list_watermarks_by_partition(self._clickhouse)
        projected_offset = watermarks.get_last_projected_offset(watermarks_by_partition.get(partition, []))
        summaries: list[DeliverySummary] = []
        total_count = 0
        if delivery_filter.state in (None, "accepted"):
            unprojected: deque[IndexedDelivery] = deque(maxlen=limit)
            async for delivery in self.iter_deliveries_after(
                partition, delivery_filter.workspace, projected_offset
            ):
                if delivery_filter.provider in (None, delivery.envelope.provider):
                    total_count += 1
                    if delivery.offset <= max_offset:
                        unprojected.append(delivery)
            summaries = [_to_accepted_summary(delivery) for delivery in reversed(unprojected)]
        if delivery_filter.state != "accepted":
            projected_count = await self._count_cache.get_count(delivery_filter, projected_offset)
            total_count += projected_count
            if projected_count and len(summaries) < limit:
                summaries += await deliveries.list_deliveries(
                    self._clickhouse,
                    delivery_filter,
                    min(max_offset, projected_offset),
                    limit - len(summaries),
                )
        return summaries, total_count

    async def iter_deliveries_after(
        self, partition: int, workspace: str, offset: int
    ) -> AsyncIterator[IndexedDelivery]:
        """Catch up with the log, then yield the deliveries of `workspace` after `offset`, oldest first."""
        await self._log_writer.catch_up()
        end_offset = self._log_writer.read_index().get_end_offsets().get(partition, 0)
        while offset < end_offset and (
            batch := self._log_writer.read_index().list_deliveries_after(
                partition, offset, _INDEX_SCAN_BATCH_SIZE
            )
        ):
            for delivery in batch:
                if delivery.envelope.workspace == workspace:
                    yield delivery
            offset = batch[-1].offset
            await asyncio.sleep(0)

    async def resubmit_rejected_items(self, workspace: Workspace, delivery: IndexedDelivery) -> Receipt:
        """Submit the rejected items of `delivery` as a new delivery, under the current rules of `workspace`.

        Raise DeliveryNotProjectedError or DeliveryNotRejectedError if there is nothing to resubmit.
        """
        envelope = delivery.envelope
        body = await self._read_rejected_items(delivery)
        if len(body) > self._max_body_bytes + len(request_body.TRUNCATION_MARKER):
            raise create_too_large_error(self._max_body_bytes)  # it was accepted under a higher limit
        # The same items in the same mode are one delivery, so a repeated request adds no lab event twice.
        original_id = envelope.resubmission_of or envelope.id
        idempotency_key = "resubmission", original_id, workspace.lenient, _VALIDATION_VERSION, body
        new_envelope = create_envelope(
            envelope.scope,
            body,
            request_body.inspect_stored_body(body, envelope.kind, envelope.framing),
            workspace.lenient,
            self._handler.get_current_rules(workspace),
            idempotency_key,
            resubmission_of=original_id,
            source=envelope.source,
        )
        return await self._handler.submit_delivery(workspace, new_envelope, body)

    async def _read_rejected_items(self, delivery: IndexedDelivery) -> bytes:
        """Return a body with only the rejected items of `delivery`, in the original framing."""
        detail = await self.wait_for_detail(delivery, _RESUBMIT_WAIT_SECONDS)
        if detail.summary.state == "accepted":
            raise DeliveryNotProjectedError("This delivery is not projected yet. Retry once it is.")
        if not detail.errors:
            raise DeliveryNotRejectedError("No item of this delivery was rejected.")
        framing = delivery.envelope.framing
        items = request_body.split_items(await self.read_body(delivery), framing)
        rejected_indexes = sorted({error.index for error in detail.errors})
        return request_body.join_items([items[index] for index in rejected_indexes], framing)

    async def _wait_for_watermark(self, workspace: str, offset: int, timeout: float) -> int:
        """Return the watermark's log offset once it reaches `offset`, at the timeout, or at shutdown."""
        deadline, poll_interval = time.monotonic() + timeout, _MIN_POLL_INTERVAL_SECONDS
        while True:
            projected_offset = (await watermarks.get_watermark(self._clickhouse, workspace)).log_offset
            remaining_seconds = deadline - time.monotonic()
            if projected_offset >= offset or remaining_seconds <= 0 or self._is_stopping:
                return projected_offset
            await asyncio.sleep(min(poll_interval, remaining_seconds))
            poll_interval = min(poll_interval * 1.5, _MAX_POLL_INTERVAL_SECONDS)


def _to_accepted_summary(delivery: IndexedDelivery) -> DeliverySummary:
    return DeliverySummary(
        delivery.offset, delivery.envelope, "accepted", 0, delivery.envelope.invalid_item_count
    )
