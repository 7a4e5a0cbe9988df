"""Collection of the validation errors and warnings of one item.

Issue messages are stored, and a replay must produce the same rows: do not reword them.
"""

import itertools
from collections.abc import Iterable

from thalweg_schemas.json_schema import JsonPath, SchemaViolation
from thalweg_schemas.timestamps import parse_timestamp
from thalweg_schemas.validation_issues import IssueCode, ValidationIssue

MAX_ISSUES_PER_SEVERITY = 20
_MAX_POINTER_KEY_CHARACTERS = 256


class ValidationReport:
    """Keeps the first MAX_ISSUES_PER_SEVERITY errors and warnings of the item at `index`.

    A `description` is a predicate whose subject is the value at `path`, such as "is required". It must not
    quote the value, which could be a credential.
    """

    __slots__ = ("_index", "errors", "warning_count", "warnings")

    def __init__(self, index: int) -> None:
        self._index = index
        self.errors: list[ValidationIssue] = []
        self.warnings: list[ValidationIssue] = []
        self.warning_count = 0  # includes the warnings beyond the limit

    @property
    def has_warning_capacity(self) -> bool:
        return len(self.warnings) < MAX_ISSUES_PER_SEVERITY

    def add_error(self, path: JsonPath, description: str, code: IssueCode) -> None:
        if len(self.errors) < MAX_ISSUES_PER_SEVERITY:
            self.errors.append(self._create_issue(path, description, code))

    def add_violations(self, violations: Iterable[SchemaViolation]) -> None:
        """Add `violations` as errors, consuming at most MAX_ISSUES_PER_SEVERITY of them."""
        for violation in itertools.islice(violations, MAX_ISSUES_PER_SEVERITY):
            self.add_error(*violation)

    def add_warning(self, path: JsonPath, description: str, code: IssueCode) -> None:
        self.warning_count += 1
        if self.has_warning_capacity:
            self.warnings.append(self._create_issue(path, description, code))

    def _create_issue(self, path: JsonPath, description: str, code: IssueCode) -> ValidationIssue:
        # Below an oversized key, the pointer ends at the object that has the key.
        keys = list(itertools.takewhile(lambda key: len(key) <= _MAX_POINTER_KEY_CHARACTERS, map(str, path)))
        pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
        message = f"{_format_subject(path[: len(keys)])} {description}."
        return ValidationIssue(self._index, pointer, message, code)


def validate_timestamp(value: object, name: str, lenient: bool, report: ValidationReport) -> int:
    """Return the top-level field `name` in nanoseconds since the Unix epoch, or 0 if it cannot be parsed.

    A `value` that is not a string adds no issue, because schema validation reports it.
    """
    if not isinstance(value, str):
        return 0
    timestamp = parse_timestamp(value)
    if timestamp is None:
        description = "must be an RFC 3339 time, such as 2026-08-05T18:42:12Z"
        report.add_error((name,), description, IssueCode.INVALID_TIMESTAMP)
        return 0
    if not timestamp.has_timezone and not lenient:
        description = "has no time zone; a lenient workspace would read it as UTC"
        report.add_error((name,), description, IssueCode.MISSING_TIMEZONE)
    elif not timestamp.has_timezone:
        report.add_warning((name,), "has no time zone, and was read as UTC", IssueCode.MISSING_TIMEZONE)
    elif timestamp.warning:
        report.add_warning((name,), timestamp.warning, IssueCode.NONSTANDARD_VALUE)
    return timestamp.nanoseconds


def _format_subject(path: JsonPath) -> str:
    if not path:
        return "The event"
    return f"`{path[-2]}[{path[-1]}]`" if isinstance(path[-1], int) and len(path) > 1 else f"`{path[-1]}`"
