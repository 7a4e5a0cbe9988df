"""Polling for a condition, in place of a fixed sleep."""

import time

_POLL_INTERVAL_SECONDS = 0.05


def wait_until(check, timeout=30, interval=_POLL_INTERVAL_SECONDS):
    """Poll `check` and return its first truthy result. Raise `AssertionError` after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"{check} returned no truthy result within {timeout} s"
        time.sleep(interval)
    return result
