"""Every use of a private attribute of Faust or aiokafka. Both versions are pinned for this module.

Faust's per-record path costs about 90 µs a record, which is more than projection does. With a whole fetch as
one Faust message and offsets committed directly, it costs about 2 µs a record (measured with Faust 0.15.3).
Faust has no public API for that.

tests/unit/streams/faust_adapter/test_compat.py fails if an upgrade removes or changes these attributes.
Call a function that takes `consumer` only on the consumer's thread: see `call_on_consumer_thread`.
"""

from collections.abc import Awaitable, Callable, Set
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError


def replace_fetch(
    app: Any, fetch: Callable[[set[TopicPartition], float], Awaitable[dict[Any, list[ConsumerRecord]]]]
) -> None:
    """Make Faust get its messages from `fetch(active_partitions=..., timeout=...)`."""
    app.consumer._getmany = fetch


def replace_seek_after_rebalance(app: Any, on_rebalance: Callable[[], None]) -> None:
    """Make Faust call `on_rebalance` after every rebalance, instead of seeking to the committed offsets."""

    async def seek_to_committed() -> dict[TopicPartition, int]:
        on_rebalance()
        return {}

    app.consumer.seek_to_committed = seek_to_committed


def enable_read_committed(app: Any) -> None:
    """Faust has no setting for the isolation level, and uses `read_committed` only with `exactly_once`."""
    thread = app.consumer._thread
    create_default_consumer = thread._create_worker_consumer

    def create_consumer(transport: Any) -> AIOKafkaConsumer:
        consumer = create_default_consumer(transport)
        consumer._isolation_level = "read_committed"
        return consumer

    thread._create_worker_consumer = create_consumer


def has_coordinator(app: Any) -> bool:
    """Return True once the consumer has connected and has started to join its group."""
    consumer = app.consumer._thread._consumer
    return bool(consumer and consumer._coordinator)


async def call_on_consumer_thread[T](app: Any, function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    """Return the result of `function(consumer, *arguments)`, run on the aiokafka consumer's thread."""
    thread = app.consumer._thread
    result: T = await thread.call_thread(
        _capture_kafka_error, function, thread._ensure_consumer(), *arguments
    )
    if isinstance(result, KafkaError):
        raise result
    return result


async def _capture_kafka_error[T](function: Callable[..., Awaitable[T]], *arguments: Any) -> T | KafkaError:
    try:
        return await function(*arguments)
    except KafkaError as error:
        return error


async def raise_if_failed(consumer: AIOKafkaConsumer) -> None:
    """Raise a fatal error of the group or the fetcher. Faust never checks, and would hang silently."""
    consumer._coordinator.check_errors()
    if (fetch_task := consumer._fetcher.error_future).done():
        raise fetch_task.exception() or KafkaError("The consumer's fetch task has stopped.")


def get_group_id(consumer: AIOKafkaConsumer) -> str:
    group_id: str = consumer._coordinator.group_id
    return group_id


async def send_to_coordinator(consumer: AIOKafkaConsumer, request: Any) -> Any:
    return await consumer._coordinator._send_req(request)


def request_rejoin(consumer: AIOKafkaConsumer) -> None:
    consumer._coordinator.request_rejoin()


def is_rebalancing(consumer: AIOKafkaConsumer) -> bool:
    """Return True if a join of the group is in progress or requested."""
    state = consumer._subscription
    return bool(state.reassignment_in_progress or consumer._coordinator.need_rejoin(state.subscription))


def get_assignment_token(consumer: AIOKafkaConsumer) -> object:
    """Return an object whose identity changes with every rebalance, even if the partitions stay the same."""
    return consumer._subscription.subscription.assignment


def has_position(consumer: AIOKafkaConsumer, partition: TopicPartition) -> bool:
    return bool(consumer._subscription._assigned_state(partition).has_valid_position)


def get_position(consumer: AIOKafkaConsumer, partition: TopicPartition) -> int:
    """Return the next offset of `partition` without waiting, unlike `consumer.position`."""
    position: int = consumer._subscription._assigned_state(partition).position
    return position


def get_buffered_partitions(consumer: AIOKafkaConsumer) -> Set[TopicPartition]:
    """Return the partitions with fetched records that `getmany` has not returned yet."""
    return set(consumer._fetcher._records)


def set_fetch_timing(
    consumer: AIOKafkaConsumer, *, prefetch_backoff_seconds: float, max_wait_ms: int
) -> None:
    """Set how long buffered records block fetches from their broker, and `fetch.max.wait.ms`."""
    fetcher = consumer._fetcher
    fetcher._prefetch_backoff, fetcher._fetch_max_wait_ms = prefetch_backoff_seconds, max_wait_ms
    for fetch_result in fetcher._records.values():
        fetch_result._backoff = prefetch_backoff_seconds
