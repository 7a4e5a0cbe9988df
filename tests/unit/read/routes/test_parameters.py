import pytest

from thalweg_core.errors import InvalidArgumentError
from thalweg_core.lineage.time_filter import ALL_TIME, TimeRange
from thalweg_read.routes.parameters import parse_time_range

DAY_US = 86_400 * 10**6


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((None, None, None), ALL_TIME),
        (("1970-01-02", None, None), TimeRange(since_us=DAY_US)),
        (("1970-01-02", "1970-01-02T01:00:00+01:00", None), TimeRange(DAY_US, DAY_US)),
        ((None, None, "1970-01-01"), TimeRange(as_of_us=0)),
    ],
)
def test_time_range_accepts_dates_and_timestamps(values, expected):
    assert parse_time_range(*values) == expected


@pytest.mark.parametrize(
    ("values", "parameter"),
    [
        (("yesterday", None, None), "from"),
        ((None, "2026-01-01T00:00:00", None), "to"),
        (("2026-01-02", "2026-01-01", None), "from"),
        (("2026-01-01", None, "2026-01-01"), "at"),
        ((None, None, ""), "at"),
    ],
)
def test_invalid_time_range_names_parameter(values, parameter):
    with pytest.raises(InvalidArgumentError, match=f"^`{parameter}`"):
        parse_time_range(*values)
