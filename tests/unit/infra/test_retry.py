import asyncio
from types import SimpleNamespace

import pytest

from thalweg_infra import retry
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.retry import gather_all, pending_retries, retry_until_available


@pytest.fixture
def delays(monkeypatch):
    """The requested sleeps. They advance a fake clock instead of waiting."""
    delays = []

    async def record_delay(seconds):
        delays.append(seconds)

    monkeypatch.setattr(retry, "asyncio", SimpleNamespace(sleep=record_delay))
    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=lambda: sum(delays)))
    return delays


def run_with_errors(errors):
    """Retry an operation that raises each of `errors` in turn, and then returns "result"."""
    remaining_errors = iter(errors)

    async def run_operation():
        if error := next(remaining_errors, None):
            raise error
        return "result"

    return asyncio.run(retry_until_available("read offsets", run_operation))


def test_retry_backs_off_exponentially_up_to_2_seconds(delays):
    assert run_with_errors([UnavailableError()] * 12) == "result"
    assert delays[:3] == pytest.approx([0.05, 0.075, 0.1125])
    assert delays[-2:] == [2, 2]


def test_retry_propagates_other_errors_immediately(delays):
    with pytest.raises(ConfigurationError):
        run_with_errors([ConfigurationError()])
    assert delays == []


def test_retry_during_short_outage_logs_nothing(delays, caplog):
    run_with_errors([UnavailableError()] * 12)
    assert caplog.messages == []


def test_retry_during_long_outage_logs_start_and_end_once(delays, caplog):
    run_with_errors([UnavailableError("Timed out.")] * 100)
    start_message, end_message = caplog.messages
    assert "Cannot read offsets" in start_message and "Timed out." in start_message
    assert "succeeded: read offsets" in end_message


def test_pending_retries_holds_error_until_task_is_cancelled():
    async def raise_unavailable():
        raise UnavailableError("Timed out.")

    async def run_scenario():
        pending_retries.set(error_messages := {})
        task = asyncio.create_task(retry_until_available("read offsets", raise_unavailable))
        await asyncio.sleep(0)
        assert list(error_messages.values()) == ["Cannot read offsets. Timed out."]
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert error_messages == {}

    asyncio.run(run_scenario())


def test_gather_all_raises_first_error_after_every_operation_ends():
    finished = []

    async def raise_after_yields(name, yield_count):
        for _ in range(yield_count):
            await asyncio.sleep(0)
        finished.append(name)
        raise ValueError(name)

    with pytest.raises(ValueError, match="first"):
        asyncio.run(gather_all(raise_after_yields("first", 0), raise_after_yields("second", 20)))
    assert finished == ["first", "second"]
