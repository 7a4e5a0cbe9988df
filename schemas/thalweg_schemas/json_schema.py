"""Validation against the schemas in `json/`: jsonschema-rs validates, and jsonschema describes errors."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any, NamedTuple

import jsonschema_rs
import msgspec
from jsonschema import Draft202012Validator, ValidationError, validators

from thalweg_schemas.validation_issues import IssueCode

JsonPath = tuple[str | int, ...]

_REF_PREFIX = "#/$defs/"
_TYPE_NAMES = {"object": "an object", "array": "an array", "integer": "an integer"}


class SchemaViolation(NamedTuple):
    path: JsonPath
    description: str  # a predicate such as "is required", whose subject is the value at `path`
    code: IssueCode


class JsonSchema:
    """Validates values against the named definitions (`$defs`) of one schema file."""

    def __init__(self, file_name: str) -> None:
        document = msgspec.json.decode(files(__package__).joinpath("json", file_name).read_bytes())
        self._definitions: dict[str, Any] = document["$defs"]
        self._fast_validators = {
            name: jsonschema_rs.Draft202012Validator({"$ref": _REF_PREFIX + name, "$defs": self._definitions})
            for name in self._definitions
        }
        self._detailed_validator_class = validators.extend(  # type: ignore[no-untyped-call]
            Draft202012Validator, {"$ref": self._validate_ref, "required": _validate_required}
        )

    def is_valid(self, definition: str, value: Any) -> bool:
        return self._fast_validators[definition].is_valid(value)

    def iter_errors(self, definition: str, value: Any) -> Iterator[SchemaViolation]:
        """Yield the violations lazily. No description quotes `value`, which could hold a credential."""
        for error in self._detailed_validator_class(self._definitions[definition]).iter_errors(value):
            yield SchemaViolation(tuple(error.absolute_path), *_describe_error(error))

    def _validate_ref(self, validator: Any, ref: str, value: Any, _: Any) -> Iterator[ValidationError]:
        # jsonschema is hundreds of times slower than jsonschema-rs, so it descends into invalid values only.
        definition = ref.removeprefix(_REF_PREFIX)
        if not self.is_valid(definition, value):
            yield from validator.descend(value, self._definitions[definition])


def _validate_required(_: Any, names: list[str], value: Any, __: Any) -> Iterator[ValidationError]:
    """Yield one error per missing field, with the path of that field instead of its parent's."""
    if isinstance(value, dict):
        yield from (ValidationError("", path=[name]) for name in names if name not in value)


def _describe_error(error: ValidationError) -> tuple[str, IssueCode]:
    expected: Any = error.validator_value
    schema: Any = error.schema
    match error.validator:
        case "required":
            return "is required", IssueCode.REQUIRED
        case "type":
            return f"must be {_TYPE_NAMES.get(expected, f'a {expected}')}", IssueCode.INVALID_TYPE
        case "enum":
            return f"must be one of {', '.join(expected)}", IssueCode.INVALID_VALUE
        case "minLength" if expected == 1:
            return "must not be empty", IssueCode.INVALID_VALUE
        case _:
            return f"must be {schema['title']}", IssueCode.INVALID_VALUE
