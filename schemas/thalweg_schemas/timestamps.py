"""Parsing of producers' timestamps at nanosecond precision, and formatting as RFC 3339 in UTC."""

import functools
import re
import time
from datetime import date, datetime, timedelta
from typing import NamedTuple

_TIMESTAMP_PATTERN = re.compile(
    r"(\d{4}-\d\d-\d\d)[Tt ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d|60)(?:\.(\d+))?)?"
    r"(?:([Zz]|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)(\[[^\]]+\])?)?",
    re.ASCII,
)
_EPOCH = datetime(1970, 1, 1)
_EPOCH_ORDINAL = _EPOCH.toordinal()
_NS_PER_SECOND = 1_000_000_000

MIN_TIMESTAMP_NS = (1 - _EPOCH_ORDINAL) * 86_400 * _NS_PER_SECOND
MAX_TIMESTAMP_NS = (date.max.toordinal() + 1 - _EPOCH_ORDINAL) * 86_400 * _NS_PER_SECOND - 1


class ParsedTimestamp(NamedTuple):
    nanoseconds: int  # since the Unix epoch; a timestamp without a time zone is read as UTC
    has_timezone: bool
    warning: str | None  # how the text deviates from RFC 3339; stored in a validation issue


def parse_timestamp(text: str) -> ParsedTimestamp | None:
    """Return None unless `text` is RFC 3339 or an unambiguous variant. Clamps to the years 1 to 9999."""
    match = _TIMESTAMP_PATTERN.fullmatch(text)
    if match is None:
        return None
    day, hour, minute, second, fraction, zone, sign, zone_hours, zone_minutes, zone_name = match.groups()
    try:
        days = date.fromisoformat(day).toordinal() - _EPOCH_ORDINAL
    except ValueError:
        return None

    minutes = (days * 24 + int(hour)) * 60 + int(minute)
    if sign:
        minutes -= int(sign + zone_hours) * 60 + int(sign + (zone_minutes or "0"))
    nanoseconds = (minutes * 60 + int(second or 0)) * _NS_PER_SECOND
    if fraction:
        nanoseconds += int(fraction[:9].ljust(9, "0"))

    warning = None
    if zone_name:
        warning = "has a zone name after its offset; the offset was used"
    elif second is None or (sign and ":" not in zone):
        warning = "is a short form that RFC 3339 does not allow"
    if not MIN_TIMESTAMP_NS <= nanoseconds <= MAX_TIMESTAMP_NS:
        nanoseconds = min(max(nanoseconds, MIN_TIMESTAMP_NS), MAX_TIMESTAMP_NS)
        warning = "lies outside the years 1 to 9999 in UTC; the nearest time within them was used"
    return ParsedTimestamp(nanoseconds, zone is not None, warning)


def format_ms(milliseconds: int) -> str:
    seconds, fraction = divmod(milliseconds, 1000)
    return f"{_format_second(seconds)}.{fraction:03}Z"


@functools.lru_cache(1024)  # consecutive events usually share their second
def _format_second(seconds: int) -> str:
    return (_EPOCH + timedelta(0, seconds)).isoformat()


def format_us(microseconds: int | None) -> str | None:
    return None if microseconds is None else format_ms(microseconds // 1000)


def format_ns(nanoseconds: int) -> str:
    return format_ms(nanoseconds // 1_000_000)


def get_current_time_ms() -> int:
    return time.time_ns() // 1_000_000
