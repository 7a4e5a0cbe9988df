"""Operations on the consumer group. All of them run on the consumer's thread."""

from collections.abc import Collection

import aiokafka
from aiokafka import AIOKafkaConsumer
from aiokafka.coordinator.protocol import ConsumerProtocol
from aiokafka.errors import RebalanceInProgressError
from aiokafka.protocol.admin import DescribeGroupsRequest

from thalweg_streams.faust_adapter import compat
from thalweg_streams.faust_adapter.handler import TopicPartition


async def rejoin_if_partitions_are_unassigned(consumer: AIOKafkaConsumer) -> None:
    """Start a rebalance if the group is stable and a subscribed partition is assigned to no member."""
    request = DescribeGroupsRequest([compat.get_group_id(consumer)])
    response = await compat.send_to_coordinator(consumer, request)
    _, _, group_state, _, _, members, *_ = response.groups[0]
    if group_state != "Stable":
        return
    assigned_partitions = {
        partition
        for *_, assignment in members
        for partition in ConsumerProtocol.ASSIGNMENT.decode(assignment).partitions()
    }
    subscribed_partitions = {
        (topic, partition)
        for topic in consumer.subscription()
        for partition in consumer.partitions_for_topic(topic) or ()
    }
    if subscribed_partitions - assigned_partitions:
        compat.request_rejoin(consumer)


async def fetch_committed_offsets(
    consumer: AIOKafkaConsumer, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, int | None]:
    return {
        partition: await consumer.committed(aiokafka.TopicPartition(*partition)) for partition in partitions
    }


async def fetch_earliest_offsets(
    consumer: AIOKafkaConsumer, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, int]:
    return dict(
        await consumer.beginning_offsets([aiokafka.TopicPartition(*partition) for partition in partitions])
    )


async def commit_offsets(consumer: AIOKafkaConsumer, offsets: dict[TopicPartition, tuple[int, str]]) -> None:
    """Commit `(offset, metadata)` for each partition that is still assigned.

    Raises RebalanceInProgressError during a join. A commit sent then would wait behind the join and arrive
    with the old generation id. Its rejection would start another join, and so would every retry.
    """
    if compat.is_rebalancing(consumer):
        raise RebalanceInProgressError
    assigned_offsets = {
        partition: offsets[partition] for partition in consumer.assignment() if partition in offsets
    }
    if assigned_offsets:
        await consumer.commit(assigned_offsets)
