"""Writes deliveries to the Kafka log, and deduplicates them by reading the log back.

The idempotency key and the body are one record, so a crash cannot persist one without the other.
Replicas that race for a key agree on the original, because all read the records in the same order.
"""

import asyncio
import itertools
import logging
import os
from contextlib import suppress

from thalweg_http.service import Context
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.migrator import is_bound_to_log
from thalweg_infra.clickhouse.tables import watermarks
from thalweg_infra.deduplication.index import (
    DeduplicationIndex,
    DeduplicationResult,
    IndexedDelivery,
    IndexTransaction,
)
from thalweg_infra.deduplication.restore import restore_index
from thalweg_infra.errors import UnavailableError
from thalweg_infra.kafka.follower import Follower
from thalweg_infra.kafka.producer import FireAndForgetProducer
from thalweg_infra.kafka.records import Record
from thalweg_infra.retry import retry_until_available
from thalweg_ingest.write_batcher import WriteBatcher
from thalweg_schemas.records.delivery import Envelope, parse_envelope, to_headers

log = logging.getLogger(__name__)

_ATTEMPT_HEADER = "attempt"  # matches a record that is read back to the request that wrote it
_TIMEOUT_SECONDS = 3.0
_EXPIRY_INTERVAL_SECONDS = 0.25


class DeliveryLogWriter:
    def __init__(self, context: Context, clickhouse: ClickHouse) -> None:
        settings, topic = context.settings, context.settings.deliveries_topic
        self._clickhouse = clickhouse
        self._log_id = context.log_id
        self._deduplication_index = DeduplicationIndex(
            settings.data_dir / "ledgers" / "ingest", context.log_id
        )
        self._producer = FireAndForgetProducer(settings, topic, _TIMEOUT_SECONDS)
        self._follower = Follower(settings, context.kafka_admin, topic, self._index_records)
        self._is_stopped = False
        self._batcher = WriteBatcher(self._producer.send, lambda: len(self._pending_attempts))
        self._attempt_prefix = os.urandom(8)
        self._attempt_counter = itertools.count()
        # The deadline and the result of each attempt, in deadline order.
        self._pending_attempts: dict[bytes, tuple[float, asyncio.Future[DeduplicationResult]]] = {}

    async def run(self) -> None:
        """Index the log and expire attempts until cancelled. Then fail all pending attempts."""
        try:
            await retry_until_available("reach Kafka", lambda: asyncio.to_thread(self._producer.connect))
            with suppress(UnavailableError):  # replaying the log gives the same index, only more slowly
                await self._restore_from_clickhouse()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._follower.run(self.read_index().get_end_offsets()))
                while True:
                    await asyncio.sleep(_EXPIRY_INTERVAL_SECONDS)
                    self._expire_attempts(asyncio.get_running_loop().time())
        finally:
            self._is_stopped = True
            self._expire_attempts(float("inf"))
            self._deduplication_index.close()

    def require_ready(self) -> None:
        if not self._follower.is_synchronized:
            raise UnavailableError("This server has not caught up with the Kafka deliveries topic.")

    async def submit(self, partition: int, envelope: Envelope, body: bytes) -> DeduplicationResult:
        """Return the deduplication result once the original delivery is durable.

        Raise UnavailableError if Kafka does not confirm the write in time. It may still succeed later.
        """
        self.require_ready()
        if result := self.read_index().find_existing_delivery(envelope):
            return result
        attempt_id = b"%s%d" % (self._attempt_prefix, next(self._attempt_counter))
        loop = asyncio.get_running_loop()
        future: asyncio.Future[DeduplicationResult] = loop.create_future()
        self._pending_attempts[attempt_id] = loop.time() + _TIMEOUT_SECONDS, future
        headers = [*to_headers(envelope), (_ATTEMPT_HEADER, attempt_id)]
        self._batcher.add_record((partition, envelope.id, body, headers))
        return await future

    async def find_delivery(self, delivery_id: str) -> IndexedDelivery | None:
        """Find a delivery that any replica has acknowledged. A miss waits for `catch_up`."""
        if (delivery := self.read_index().find_delivery(delivery_id)) is None:
            await self.catch_up()
            delivery = self.read_index().find_delivery(delivery_id)
        return delivery

    async def catch_up(self) -> None:
        """Wait until the index includes the current end of the log. Raise UnavailableError on timeout."""
        await self._follower.catch_up(_TIMEOUT_SECONDS)

    def read_index(self) -> IndexTransaction:
        """Return a read transaction, which the caller must not keep across an `await`."""
        if self._is_stopped:
            raise UnavailableError("This server is stopping.")
        return self._deduplication_index.begin_read()

    def _index_records(self, records: list[Record]) -> None:
        results = []
        with self._deduplication_index.begin_write() as transaction:
            for record in records:
                if envelope := parse_envelope(record.headers):
                    result = transaction.register_delivery(record.partition, record.offset, envelope)
                    results.append((record.headers.get(_ATTEMPT_HEADER, b""), result))
            for partition, offset in {record.partition: record.offset for record in records}.items():
                transaction.advance_end_offset(partition, offset + 1)
        for attempt_id, result in results:
            if attempt := self._pending_attempts.pop(attempt_id, None):
                _, future = attempt
                if not future.done():
                    future.set_result(result)

    def _expire_attempts(self, now: float) -> None:
        self._producer.discard_failures()
        attempts = self._pending_attempts
        for attempt_id in list(itertools.takewhile(lambda key: attempts[key][0] < now, attempts)):
            _, future = attempts.pop(attempt_id)
            if not future.done():
                future.set_exception(
                    UnavailableError("Kafka has not confirmed the write, which may still succeed.")
                )

    async def _restore_from_clickhouse(self) -> None:
        if await is_bound_to_log(self._clickhouse, self._log_id):
            watermarks_by_partition = await watermarks.list_watermarks_by_partition(self._clickhouse)
            for partition_watermarks in watermarks_by_partition.values():
                await restore_index(self._deduplication_index, self._clickhouse, partition_watermarks)
