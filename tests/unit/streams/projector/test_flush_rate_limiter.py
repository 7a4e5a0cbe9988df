from thalweg_streams.projector.flush_rate_limiter import FlushRateLimiter


def measure_flush_interval(load, commit_seconds):
    """Return the mean interval in seconds between flushes that are requested every 50 ms."""
    rate_limiter, now = FlushRateLimiter(), 0
    for _ in range(1_000):
        interval = max(rate_limiter.get_delay(now) / (1 - load), 0.05)
        rate_limiter.record_flush(now := now + interval, load * interval, commit_seconds)
    assert rate_limiter.get_delay(now + 2) == 0
    return now / 1_000


def test_flush_interval_increases_with_load():
    assert measure_flush_interval(0.01, 0.02) < 0.051
    assert 0.08 < measure_flush_interval(0.01, 0.04) < 0.09  # commits take at most half of the time
    assert 0.15 < measure_flush_interval(0.25, 0.2) < 0.21
    assert 0.7 < measure_flush_interval(0.55, 0.2) < 1.1
