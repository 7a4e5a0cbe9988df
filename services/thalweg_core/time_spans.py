"""The interval in which an edge or a facet value was observed."""

TimeSpan = tuple[int, int]  # (first_ns, last_ns), both inclusive


def merge_time_spans(left: TimeSpan, right: TimeSpan) -> TimeSpan:
    """Return the smallest span that covers both."""
    return min(left[0], right[0]), max(left[1], right[1])
