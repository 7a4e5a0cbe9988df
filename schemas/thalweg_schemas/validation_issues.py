"""Errors and warnings about the items of a delivery."""

from enum import StrEnum, auto

import msgspec


class IssueCode(StrEnum):
    """The cause of an issue. The values are stored and served, so they never change."""

    # Errors
    REQUIRED = auto()  # a required field is absent
    INVALID_TYPE = auto()  # a value has the wrong JSON type
    INVALID_VALUE = auto()  # a value violates another constraint, such as a pattern or an enum
    INVALID_TIMESTAMP = auto()  # a timestamp cannot be parsed
    UNKNOWN_EVENT_KIND = auto()  # the event has no `run`, `job` or `dataset`
    MALFORMED_ITEM = auto()  # the item is not a JSON object, or is a truncated record of a source topic
    EVENT_TOO_LARGE = auto()  # the served event would exceed the size limit
    REJECTED_BY_OPERATOR = auto()
    PROJECTION_FAILED = auto()  # the item caused an unexpected exception

    # Errors in a strict workspace, warnings in a lenient one
    MISSING_TIMEZONE = auto()
    MISSING_PRODUCER = auto()
    MISSING_SCHEMA_URL = auto()

    # Warnings
    NULL_VALUE = auto()  # a null was read as absent
    NONSTANDARD_VALUE = auto()  # a value violates the specification, but its meaning is clear
    UNEXPECTED_FIELD = auto()  # a field was ignored, or replaced by the value that Thalweg assigns
    INVALID_FACET = auto()  # a facet or a facet map was ignored
    MISSING_FACET_METADATA = auto()  # a facet has no `_producer` or `_schemaURL`
    CREDENTIAL_MASKED = auto()

    UNSPECIFIED = auto()  # the issue was stored before issues had codes


# The errors that a lenient workspace does not raise.
LENIENT_CODES: frozenset[str] = frozenset(
    {IssueCode.MISSING_TIMEZONE, IssueCode.MISSING_PRODUCER, IssueCode.MISSING_SCHEMA_URL}
)
# The fields that those errors can refer to.
LENIENT_POINTERS = frozenset({"/eventTime", "/timestamp", "/producer", "/schemaURL"})


class ValidationIssue(msgspec.Struct, frozen=True):
    """An error or a warning about the item at `index`. `pointer` is a JSON pointer within that item."""

    index: int
    pointer: str
    message: str
    # An IssueCode. Typed as str so that an older process can decode the codes that a newer one stores.
    code: str = IssueCode.UNSPECIFIED.value
