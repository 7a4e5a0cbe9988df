"""Limits the flush rate: no delay under a light load, and large batches under a heavy one."""

_BURST_SECONDS = 0.5
_MAX_NORMAL_INTERVAL_SECONDS = 0.2
_MAX_INTERVAL_SECONDS = 0.8
_HALF_CAPACITY_LOAD = 0.3
_LOAD_WINDOW_SECONDS = 2


class FlushRateLimiter:
    """A token bucket, measured in seconds, because every flush costs ClickHouse about the same.

    Up to half of the projector's capacity, latency has priority. Above it, fewer flushes leave more CPU time
    for events.
    """

    def __init__(self) -> None:
        self._refilled_at = 0.0  # when the bucket is full again
        self._last_flush_at = 0.0
        self._load = 0.0  # the moving average of the fraction of one core that projection uses

    def record_flush(self, now: float, projection_seconds: float, commit_seconds: float) -> None:
        """Record a flush at the monotonic time `now`. `projection_seconds` is CPU time."""
        elapsed_seconds = max(now - self._last_flush_at, projection_seconds, 1e-6)
        self._last_flush_at = now
        weight = min(elapsed_seconds / _LOAD_WINDOW_SECONDS, 1)
        self._load += (projection_seconds / elapsed_seconds - self._load) * weight
        cost = min(commit_seconds * (2 + 10 * self._load), _MAX_NORMAL_INTERVAL_SECONDS)
        cost = min(cost + 3 * max(self._load - _HALF_CAPACITY_LOAD, 0), _MAX_INTERVAL_SECONDS)
        # Flushes that skip the delay, as in a backlog, must not accumulate a longer one.
        self._refilled_at = min(max(self._refilled_at, now) + cost, now + _BURST_SECONDS + cost)

    def get_delay(self, now: float) -> float:
        """Return the seconds from the monotonic time `now` until the next flush is allowed."""
        return max(self._refilled_at - _BURST_SECONDS - now, 0.0)
