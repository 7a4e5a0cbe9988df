"""Query parameters that several read routes share. Invalid values raise InvalidArgumentError."""

from typing import Annotated

from fastapi import Query

from thalweg_core.errors import InvalidArgumentError
from thalweg_core.lineage.time_filter import ALL_TIME, TimeRange
from thalweg_http.parameters import parse_uuid_parameter
from thalweg_schemas.timestamps import parse_timestamp

TIME_DESCRIPTION = "An RFC 3339 timestamp, or a date."

Name = Annotated[str | None, Query(min_length=1)]
ConnectorId = Annotated[
    str | None, Query(min_length=1, description="The connector that owns the private namespace.")
]
Since = Annotated[str | None, Query(alias="from", description=TIME_DESCRIPTION)]
Until = Annotated[str | None, Query(alias="to", description=TIME_DESCRIPTION)]


def require_parameter[T](name: str, value: T | None) -> T:
    if value is None:
        raise InvalidArgumentError(f"`{name}` is required.")
    return value


def parse_optional_uuid(name: str, value: str | None) -> str | None:
    return None if value is None else parse_uuid_parameter(name, value)


def parse_time_range(since: str | None, until: str | None, as_of: str | None = None) -> TimeRange:
    """Parse the values of `from`, `to` and `at`. A date means 00:00 UTC on that day."""
    if as_of is not None:
        if (since, until) != (None, None):
            raise InvalidArgumentError("`at` cannot be combined with `from` or `to`.")
        return TimeRange(as_of_us=_parse_time_us("at", as_of))
    since_us = ALL_TIME.since_us if since is None else _parse_time_us("from", since)
    until_us = ALL_TIME.until_us if until is None else _parse_time_us("to", until)
    if since_us > until_us:
        raise InvalidArgumentError("`from` must not be later than `to`.")
    return TimeRange(since_us, until_us)


def _parse_time_us(name: str, value: str) -> int:
    timestamp = parse_timestamp(value) or parse_timestamp(f"{value}T00:00:00Z")
    if timestamp is None or not timestamp.has_timezone:
        raise InvalidArgumentError(
            f"`{name}` must be a date or an RFC 3339 timestamp with a UTC offset, "
            "such as 2026-08-05T18:42:12Z. In a URL, encode + as %2B."
        )
    return timestamp.nanoseconds // 1000
