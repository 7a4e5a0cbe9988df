"""A Faust app whose only agent passes batches of records to a BatchHandler.

Faust's defaults lose data: it acknowledges a record whose processing failed, and silently resets an offset
that is out of range. Its per-record path is also slow (see `compat`). So Faust runs the consumer group and
the agent, and the handler decides what is fetched and acknowledged.
"""

import asyncio
import itertools
from collections.abc import AsyncIterable, Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import aiokafka
import mode
from aiokafka import ConsumerRecord
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    IllegalStateError,
    KafkaError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
    TopicAuthorizationFailedError,
)

from thalweg_infra.kafka.errors import MissingAclError
from thalweg_infra.settings import Settings
from thalweg_streams.faust_adapter import compat, consumer_group
from thalweg_streams.faust_adapter.app import create_app
from thalweg_streams.faust_adapter.batch_fetcher import BatchFetcher, RecordsByPartition, SkippedOffsets
from thalweg_streams.faust_adapter.handler import BatchHandler, TopicPartition

_COMMIT_INTERVAL_SECONDS = 0.5
_START_TIMEOUT_SECONDS = 60
_START_CHECK_INTERVAL_SECONDS = 0.5
_STOP_TIMEOUT_SECONDS = 5
_AGENT_TIMEOUT_SECONDS = 1
_FETCH_RETRY_DELAY_SECONDS = 0.05
_PARTITION_CHECK_INTERVAL_SECONDS = 10


@dataclass
class _FetchedBatch:
    """The result of one fetch, which passes through Faust as a single message."""

    records: RecordsByPartition
    skipped_offsets: SkippedOffsets
    is_started: bool = False
    is_abandoned: bool = False
    processed: asyncio.Event = field(default_factory=asyncio.Event)


class BatchConsumer:
    """A member of the consumer group `group_id`. Create it inside the event loop that runs it."""

    def __init__(
        self,
        settings: Settings,
        group_id: str,
        topics: Collection[str],
        instance_id: str | None,
        *,
        read_committed: bool = False,
    ) -> None:
        self.has_joined = False
        self.assignment: set[TopicPartition] = set()
        self._app = create_app(settings, group_id, instance_id)
        self._group_id = group_id
        self._topics = topics
        self._read_committed = read_committed
        self._message_offsets = itertools.count(1)
        self._last_batch: _FetchedBatch | None = None
        self._fetcher = BatchFetcher(read_committed=read_committed)
        self._has_rebalanced = False
        self._pending_offsets: dict[TopicPartition, tuple[int, str]] = {}

    async def run(
        self, handler: BatchHandler, on_skip: Callable[[TopicPartition, range], None] | None = None
    ) -> None:
        """Consume until cancelled, and then flush `handler` and commit the acknowledged offsets.

        `on_skip` gets the offsets that hold no visible record, after `handler` has processed the records
        before them. They are fetched again unless `handler.get_start_offsets` then moves past them.
        Raises the errors of `handler`, fatal Kafka errors, and MissingAclError.
        """
        app, self._handler, self._on_skip = self._app, handler, on_skip
        if self._read_committed:
            compat.enable_read_committed(app)
        topic = app.topic(*self._topics, acks=False, value_serializer="raw")
        app.agent(topic, name="process_batches", supervisor_strategy=mode.CrashingSupervisor)(
            self._process_batches
        )
        app.on_partitions_assigned.connect(self._on_partitions_assigned)
        compat.replace_fetch(app, self._fetch_message)
        compat.replace_seek_after_rebalance(app, self._on_rebalance)
        try:
            await asyncio.wait_for(self._start_app(), _START_TIMEOUT_SECONDS)
            while True:
                await asyncio.sleep(_COMMIT_INTERVAL_SECONDS)
                if app.crash_reason:  # A crashed Faust app neither raises nor exits.
                    raise app.crash_reason
                handler.raise_if_failed()
                await self.call_on_consumer_thread(compat.raise_if_failed)
                await self._commit_offsets()
        except GroupAuthorizationFailedError:
            raise MissingAclError("Read", "group", self._group_id) from None
        except TopicAuthorizationFailedError:
            raise MissingAclError("Read", "topic", ", ".join(self._topics)) from None
        finally:
            self.has_joined = False
            with suppress(Exception):
                async with asyncio.timeout(_STOP_TIMEOUT_SECONDS):
                    await handler.flush()
                    await self._commit_offsets()
            with suppress(Exception):
                await asyncio.wait_for(app.stop(), _STOP_TIMEOUT_SECONDS)

    def acknowledge(self, partition: TopicPartition, next_offset: int, metadata: str = "") -> None:
        """Queue `next_offset` and `metadata` for the next periodic offset commit."""
        self._pending_offsets[partition] = next_offset, metadata

    async def claim_new_partitions(self) -> None:
        """Start a rebalance whenever a partition is assigned to no member, until cancelled.

        In aiokafka only the group leader detects new partitions, and not after a restart as a static member.
        """
        while True:
            await asyncio.sleep(_PARTITION_CHECK_INTERVAL_SECONDS)
            if self.has_joined:
                with suppress(KafkaError):
                    await self.call_on_consumer_thread(consumer_group.rejoin_if_partitions_are_unassigned)

    async def fetch_committed_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, int | None]:
        """Return the group's committed offset for each of `partitions`, or None where it has none."""
        return await self.call_on_consumer_thread(consumer_group.fetch_committed_offsets, partitions)

    async def fetch_earliest_offsets(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, int]:
        return await self.call_on_consumer_thread(consumer_group.fetch_earliest_offsets, partitions)

    async def call_on_consumer_thread[T](self, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Return the result of `function(aiokafka_consumer, *arguments)`, run on the consumer's thread."""
        return await compat.call_on_consumer_thread(self._app, function, *arguments)

    async def _start_app(self) -> None:
        """`app.start` waits for the first assignment even if the group has rejected this member."""
        start_task = asyncio.create_task(self._app.start())
        try:
            while not start_task.done():
                await asyncio.wait([start_task], timeout=_START_CHECK_INTERVAL_SECONDS)
                if not start_task.done() and compat.has_coordinator(self._app):
                    await self.call_on_consumer_thread(compat.raise_if_failed)
        finally:
            start_task.cancel()
            await asyncio.wait([start_task])
        start_task.result()

    async def _process_batches(self, batches: AsyncIterable[_FetchedBatch]) -> None:
        """The Faust agent."""
        async for batch in batches:
            if not batch.is_abandoned:
                batch.is_started = True
                await self._handler.process_batch(batch.records)
                self._report_skipped_offsets(batch.skipped_offsets)
                batch.records.clear()
                batch.processed.set()

    def _report_skipped_offsets(self, skipped_offsets: SkippedOffsets) -> None:
        if self._on_skip:
            for partition, offsets in skipped_offsets.items():
                self._on_skip(partition, offsets)

    async def _fetch_message(
        self, active_partitions: set[TopicPartition], timeout: float
    ) -> dict[TopicPartition, list[ConsumerRecord]]:
        """Fetch from the handler's start offsets, whatever Faust has dropped or sought, as one message."""
        await self._wait_for_agent()
        poll_delay = 0 if self._fetcher.has_backlog else self._handler.get_poll_delay()
        await asyncio.sleep(poll_delay)
        rebalanced, self._has_rebalanced = self._has_rebalanced, False
        try:
            start_offsets = await self._handler.get_start_offsets(
                set(active_partitions), rebalanced=rebalanced
            )
            if not start_offsets:  # Given no partition, aiokafka would read all from their current positions.
                await asyncio.sleep(_FETCH_RETRY_DELAY_SECONDS)
                return {}
            records, skipped_offsets = await self.call_on_consumer_thread(
                self._fetcher.fetch_batch,
                {aiokafka.TopicPartition(*partition): offset for partition, offset in start_offsets.items()},
                timeout,
                poll_delay > 0,
            )
        except OffsetOutOfRangeError as error:
            await self._handler.on_offset_out_of_range(error.args[0])
            return {}
        except KafkaError as error:
            if not (error.retriable or isinstance(error, IllegalStateError | NoOffsetForPartitionError)):
                raise
            await asyncio.sleep(_FETCH_RETRY_DELAY_SECONDS)  # A rebalance or an election is in progress.
            return {}
        if not records:
            self._report_skipped_offsets(skipped_offsets)
            return {}
        self._last_batch = _FetchedBatch(records, skipped_offsets)
        partition = next(iter(records))
        # Faust drops a message whose offset it has already seen, so this offset is a counter.
        offset = next(self._message_offsets)
        return {partition: [ConsumerRecord(*partition, offset, 0, 0, None, self._last_batch, None, 0, 0, ())]}

    async def _wait_for_agent(self) -> None:
        """Wait until the agent has processed the last batch, or abandon it if the agent never starts it."""
        while (batch := self._last_batch) and not batch.processed.is_set() and not batch.is_abandoned:
            with suppress(TimeoutError):
                async with asyncio.timeout(_AGENT_TIMEOUT_SECONDS):
                    await batch.processed.wait()
            batch.is_abandoned = not batch.is_started  # A rebalance empties the agent's queue.

    async def _on_partitions_assigned(
        self, _: object, assigned: Collection[TopicPartition], **__: object
    ) -> None:
        self.has_joined, self.assignment = True, set(assigned)

    def _on_rebalance(self) -> None:
        self._has_rebalanced = True

    async def _commit_offsets(self) -> None:
        offsets, self._pending_offsets = self._pending_offsets, {}
        if offsets:
            # Faust's own commit crashes the app on a partition that was just revoked.
            try:
                await self.call_on_consumer_thread(consumer_group.commit_offsets, offsets)
            except KafkaError:
                self._pending_offsets = offsets | self._pending_offsets
