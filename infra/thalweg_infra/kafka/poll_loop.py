"""Polling a consumer on a thread, and handling its messages on the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue

from confluent_kafka import Consumer, KafkaError, Message

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.kafka.errors import MissingAclError
from thalweg_infra.settings import Settings

_MAX_BATCH_MESSAGES = 1_000
_POLL_TIMEOUT_SECONDS = 0.1
_CLOSE_TIMEOUT_SECONDS = 2


async def run_poll_loop(
    settings: Settings,
    topic: str,
    consumer: Consumer,
    handle_messages: Callable[[list[Message]], None],
    before_poll: Callable[[], None] = lambda: None,
) -> None:
    """Call `handle_messages` on the event loop for each batch. When cancelled, close `consumer`.

    The polling thread only waits, because work on it would contend with the event loop for the GIL.
    A call to `consumer` from any other thread would starve, so make such calls in `before_poll`, which
    runs on the polling thread. Propagates errors of both callbacks, and raises ConfigurationError
    for a permanent consumer error.
    """
    loop = asyncio.get_running_loop()
    stop_event = threading.Event()
    handler_errors: SimpleQueue[BaseException | None] = SimpleQueue()
    thread_result: Future[None] = Future()
    thread_result.set_running_or_notify_cancel()

    def dispatch_messages(messages: list[Message]) -> None:
        try:
            if not stop_event.is_set():
                handle_messages([message for message in messages if _is_record(settings, topic, message)])
        except Exception as error:
            handler_errors.put(error)
        else:
            handler_errors.put(None)

    def poll_consumer() -> None:
        try:
            while not stop_event.is_set():
                before_poll()
                if (first_message := consumer.poll(_POLL_TIMEOUT_SECONDS)) is not None:
                    loop.call_soon_threadsafe(
                        dispatch_messages, [first_message, *consumer.consume(_MAX_BATCH_MESSAGES, 0)]
                    )
                    if error := handler_errors.get():
                        raise error
        except Exception as error:
            thread_result.set_exception(error)
        else:
            consumer.close()
            thread_result.set_result(None)

    threading.Thread(target=poll_consumer, name="kafka-poll", daemon=True).start()
    try:
        await asyncio.wrap_future(thread_result)
    finally:
        stop_event.set()
        with suppress(Exception):
            await asyncio.wait_for(asyncio.wrap_future(thread_result), _CLOSE_TIMEOUT_SECONDS)


def raise_if_unauthorized(settings: Settings, topic: str, error: KafkaError) -> None:
    """Raise MissingAclError if a consumer of `topic` got `error` for lack of an ACL."""
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        raise MissingAclError("Read", "topic", topic)
    if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
        raise MissingAclError("Read", "group", f"{settings.kafka_prefix}.*")


def _is_record(settings: Settings, topic: str, message: Message) -> bool:
    """Return False for a transient error event. Raises ConfigurationError for a permanent one."""
    if (error := message.error()) is None:
        return True
    raise_if_unauthorized(settings, topic, error)
    if error.fatal() or error.code() == KafkaError._AUTO_OFFSET_RESET:
        raise ConfigurationError(f"Cannot continue reading the Kafka topic {topic}: {error.str()}.")
    return False
