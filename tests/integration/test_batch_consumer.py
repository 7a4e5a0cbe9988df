"""BatchConsumer against a real consumer group."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from tests.support.factories import generate_id
from tests.support.waiting import wait_until
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.producer import OrderedProducer
from thalweg_streams.faust_adapter import compat
from thalweg_streams.faust_adapter.consumer import BatchConsumer

PROCESSING_SECONDS = 0.2  # a slow handler, so that a backlog forms
HEARTBEAT_INTERVAL_SECONDS = 1
OBSERVATION_SECONDS = 4  # long enough for a further rebalance to complete


class RecordingHandler:
    def __init__(self, consumer):
        self.consumer = consumer
        self.next_offsets = {}
        self.batch_partitions = []
        self.rebalance_count = 0

    async def get_start_offsets(self, partitions, *, rebalanced):
        self.rebalance_count += rebalanced
        return {partition: self.next_offsets.setdefault(partition, 0) for partition in partitions}

    async def process_batch(self, batch):
        self.next_offsets |= {partition: records[-1].offset + 1 for partition, records in batch.items()}
        self.batch_partitions.append({partition for _, partition in batch})
        await asyncio.sleep(PROCESSING_SECONDS)

    def get_poll_delay(self):
        return 0

    def raise_if_failed(self):
        # Called before every offset commit. As under load, there are then always offsets to commit.
        for partition, offset in self.next_offsets.items():
            self.consumer.acknowledge(partition, offset)

    async def flush(self):
        pass


@pytest.fixture
def topic(stack):
    KafkaAdmin(stack.settings).create_topic(name := f"batch-consumer-{generate_id()}", 2, 1, {})
    return name


@asynccontextmanager
async def join_group(settings, topic, instance_id):
    handler = RecordingHandler(BatchConsumer(settings, topic, [topic], instance_id))
    consumer_task = asyncio.create_task(handler.consumer.run(handler))
    try:
        await wait_until_async(
            lambda: handler.next_offsets or (consumer_task.done() and consumer_task.result())
        )
        yield handler
    finally:
        consumer_task.cancel()
        with suppress(asyncio.CancelledError):
            await consumer_task


async def wait_until_async(condition):
    await asyncio.to_thread(wait_until, condition, 20)


async def produce_records(settings, topic, partition, values):
    producer = OrderedProducer(settings, topic)
    producer.send((partition, "key", value, []) for value in values)
    await asyncio.to_thread(producer.flush)


async def request_rejoin(consumer):
    compat.request_rejoin(consumer)


def test_commit_during_join_causes_no_further_rebalance(stack, topic):
    async def count_rebalances():
        async with (
            join_group(stack.settings, topic, "a") as leader,
            join_group(stack.settings, topic, "b") as follower,
        ):
            # Rejoin just after the follower's heartbeat, so that the join takes most of a second.
            await asyncio.sleep(HEARTBEAT_INTERVAL_SECONDS + 0.1)
            initial_count = follower.rebalance_count
            await leader.consumer.call_on_consumer_thread(request_rejoin)
            await wait_until_async(lambda: follower.rebalance_count > initial_count)
            await asyncio.sleep(OBSERVATION_SECONDS)
            return follower.rebalance_count - initial_count

    assert asyncio.run(count_rebalances()) == 1


def test_backlog_on_one_partition_does_not_starve_another(stack, topic):
    async def count_batches_until_record():
        async with join_group(stack.settings, topic, None) as handler:
            await produce_records(stack.settings, topic, 0, [b"x" * 100_000] * 3_000)  # 1 fetch, 15 batches
            await wait_until_async(lambda: len(handler.batch_partitions) > 3)
            await produce_records(stack.settings, topic, 1, [b"value"])
            initial_count = len(handler.batch_partitions)
            await wait_until_async(lambda: any(1 in partitions for partitions in handler.batch_partitions))
            return len(handler.batch_partitions) - initial_count

    assert asyncio.run(count_batches_until_record()) <= 6
