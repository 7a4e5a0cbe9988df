"""Contract tests for the private attributes of Faust and aiokafka. They use no broker.

Assigning to a renamed attribute raises no error, so each test checks that the library reads what was set.
"""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace
from unittest.mock import AsyncMock, create_autospec

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.client import AIOKafkaClient
from aiokafka.consumer.fetcher import READ_COMMITTED, FetchResult
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError
from faust.types import TP
from mode.threads import QueueServiceThread

from thalweg_infra.settings import Settings
from thalweg_streams.faust_adapter import compat
from thalweg_streams.faust_adapter.app import create_app

PARTITION = TopicPartition("topic", 0)


@pytest.fixture
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def app(runner, tmp_path, monkeypatch):
    """A Faust app that is not started, and whose consumer's network requests never complete."""

    async def wait_forever(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr(AIOKafkaClient, "bootstrap", AsyncMock())
    monkeypatch.setattr(AIOKafkaClient, "ready", wait_forever)
    monkeypatch.setattr(GroupCoordinator, "ensure_coordinator_known", wait_forever)
    settings = Settings.load({}, data_dir=str(tmp_path), kafka_servers="kafka.invalid:9092")

    async def create_app_in_loop():
        app = create_app(settings, "group", None)
        return app, app.consumer._thread.thread_loop

    app, thread_loop = runner.run(create_app_in_loop())
    yield app
    thread_loop.close()


def create_consumer(app):
    """Create the aiokafka consumer as Faust's consumer thread does when it starts."""
    thread = app.consumer._thread
    thread._consumer = thread._create_consumer(asyncio.get_running_loop())
    return thread._consumer


@asynccontextmanager
async def start_consumer(app):
    """Yield the started aiokafka consumer of `app`, with PARTITION assigned."""
    consumer = create_consumer(app)
    await consumer.start()
    consumer.subscribe([PARTITION.topic])
    consumer._subscription.assign_from_subscribed([PARTITION])
    try:
        yield consumer
    finally:
        consumer._coordinator = None  # Closing it would wait for the broker.
        await consumer.stop()


def run_with_consumer(runner, app, check_contract):
    async def run_check():
        async with start_consumer(app) as consumer:
            await check_contract(consumer)

    runner.run(run_check())


def test_replace_fetch_supplies_faust_messages(runner, app):
    async def check_contract():
        records = {TP(*PARTITION): ["record"]}
        app.consumer._active_partitions = {TP(*PARTITION)}
        fetch = AsyncMock(return_value=records)
        compat.replace_fetch(app, fetch)

        assert await app.consumer._wait_next_records(3) == (records, {PARTITION})
        fetch.assert_awaited_once_with(active_partitions={PARTITION}, timeout=3)

    runner.run(check_contract())


def test_replace_seek_after_rebalance_calls_callback(runner, app):
    async def check_contract():
        calls = []
        compat.replace_seek_after_rebalance(app, lambda: calls.append("rebalance"))
        await app.consumer.perform_seek()
        assert calls == ["rebalance"]

    runner.run(check_contract())


@pytest.mark.parametrize("is_enabled", [False, True])
def test_enable_read_committed_reaches_fetcher(runner, app, is_enabled):
    async def check_contract():
        if is_enabled:
            compat.enable_read_committed(app)
        async with start_consumer(app) as consumer:
            assert (consumer._fetcher._isolation_level == READ_COMMITTED) == is_enabled

    runner.run(check_contract())


def test_has_coordinator_is_true_only_after_start(runner, app):
    async def check_contract():
        assert not compat.has_coordinator(app)
        unstarted_consumer = create_consumer(app)
        assert not compat.has_coordinator(app)
        await unstarted_consumer.stop()
        async with start_consumer(app):
            assert compat.has_coordinator(app)

    runner.run(check_contract())


def test_call_on_consumer_thread_returns_result_and_raises_kafka_error(runner, app, monkeypatch):
    async def call_directly(_thread, function, *arguments):
        return await function(*arguments)

    call_thread = create_autospec(QueueServiceThread.call_thread, side_effect=call_directly)
    monkeypatch.setattr(QueueServiceThread, "call_thread", call_thread)

    async def check_contract():
        function = AsyncMock(side_effect=["result", KafkaError])
        async with start_consumer(app) as consumer:
            assert await compat.call_on_consumer_thread(app, function, "argument") == "result"
            assert isinstance(consumer, AIOKafkaConsumer)
            function.assert_awaited_once_with(consumer, "argument")
            with pytest.raises(KafkaError):
                await compat.call_on_consumer_thread(app, function)

    runner.run(check_contract())


def test_raise_if_failed_raises_group_error(runner, app):
    async def check_contract(consumer):
        await compat.raise_if_failed(consumer)
        error_consumed = consumer._coordinator._push_error_to_user(GroupAuthorizationFailedError())
        with pytest.raises(GroupAuthorizationFailedError):
            await compat.raise_if_failed(consumer)
        await error_consumed

    run_with_consumer(runner, app, check_contract)


def test_raise_if_failed_raises_after_fetch_task_stops(runner, app):
    async def check_contract(consumer):
        await asyncio.sleep(0)  # Start the fetch task, which handles its cancellation by returning.
        await consumer._fetcher.close()
        with pytest.raises(KafkaError, match="fetch task has stopped"):
            await compat.raise_if_failed(consumer)

    run_with_consumer(runner, app, check_contract)


def test_send_to_coordinator_returns_response(runner, app, monkeypatch):
    send = AsyncMock(return_value="response")
    monkeypatch.setattr(AIOKafkaClient, "send", send)

    async def check_contract(consumer):
        consumer._coordinator.coordinator_id = 7
        assert compat.get_group_id(consumer) == "group"
        assert await compat.send_to_coordinator(consumer, "request") == "response"
        assert send.await_args.args == (7, "request")

    run_with_consumer(runner, app, check_contract)


@pytest.mark.parametrize(
    "start_rebalance",
    [compat.request_rejoin, lambda consumer: consumer._subscription.begin_reassignment()],
    ids=["requested", "in progress"],
)
def test_is_rebalancing_detects_join(runner, app, start_rebalance):
    async def check_contract(consumer):
        consumer._coordinator._rejoin_needed_fut = asyncio.Future()  # as after a completed join
        assert not compat.is_rebalancing(consumer)
        start_rebalance(consumer)
        assert compat.is_rebalancing(consumer)

    run_with_consumer(runner, app, check_contract)


def test_assignment_token_changes_when_same_partitions_are_reassigned(runner, app):
    async def check_contract(consumer):
        token = compat.get_assignment_token(consumer)
        assert compat.get_assignment_token(consumer) is token
        consumer._subscription.assign_from_subscribed([PARTITION])
        assert compat.get_assignment_token(consumer) is not token

    run_with_consumer(runner, app, check_contract)


def test_position_follows_seek(runner, app):
    async def check_contract(consumer):
        assert not compat.has_position(consumer, PARTITION)
        consumer.seek(PARTITION, 42)
        assert compat.has_position(consumer, PARTITION)
        assert compat.get_position(consumer, PARTITION) == 42

    run_with_consumer(runner, app, check_contract)


def buffer_fetch_result(consumer):
    assignment = compat.get_assignment_token(consumer)
    result = FetchResult(PARTITION, assignment=assignment, partition_records=SimpleNamespace(), backoff=0)
    consumer._fetcher._records[PARTITION] = result
    return result


def test_seek_drops_buffered_records(runner, app):
    async def check_contract(consumer):
        buffer_fetch_result(consumer)
        assert compat.get_buffered_partitions(consumer) == {PARTITION}
        consumer.seek(PARTITION, 0)
        assert compat.get_buffered_partitions(consumer) == set()

    run_with_consumer(runner, app, check_contract)


def test_set_fetch_timing_changes_existing_attributes_and_buffered_results(runner, app):
    async def check_contract(consumer):
        result, attribute_names = buffer_fetch_result(consumer), set(vars(consumer._fetcher))
        assert result.calculate_backoff() == 0

        compat.set_fetch_timing(consumer, prefetch_backoff_seconds=1_000, max_wait_ms=50)

        assert set(vars(consumer._fetcher)) == attribute_names
        assert (consumer._fetcher._prefetch_backoff, consumer._fetcher._fetch_max_wait_ms) == (1_000, 50)
        assert 900 < result.calculate_backoff() <= 1_000

    run_with_consumer(runner, app, check_contract)
