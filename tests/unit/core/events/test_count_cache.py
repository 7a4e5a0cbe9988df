import asyncio

from thalweg_core.events.count_cache import IncrementalCountCache


def record_counted_ranges(*end_positions):
    """Request a count up to each position, where every row matches, and return the ranges queried."""
    ranges = []

    async def count_range(row_filter, start, end):
        ranges.append((start, end))
        return end - start

    cache = IncrementalCountCache(count_range, origin=0)
    for end in end_positions:
        assert asyncio.run(cache.get_count(("w",), end)) == end
    return ranges


def test_repeated_count_queries_only_new_positions():
    assert record_counted_ranges(10, 10, 25) == [(0, 10), (10, 25)]


def test_lower_watermark_counts_again_from_origin():
    assert record_counted_ranges(10, 4) == [(0, 10), (0, 4)]


def test_long_log_is_counted_in_bounded_ranges():
    assert record_counted_ranges(7_000_000) == [(0, 5_000_000), (5_000_000, 7_000_000)]
