"""Request parameters that several routes share."""

from collections.abc import Iterable, Set
from typing import Annotated

from fastapi import Path

from thalweg_http.errors import ApiError
from thalweg_schemas.ids import is_uuid

RunIdPath = Annotated[str, Path(alias="runId", json_schema_extra={"format": "uuid"})]

_MAX_QUOTED_NAME_CHARACTERS = 100


def create_parameter_error(name: str, problem: str) -> ApiError:
    """Return a validation error whose message is `name` followed by `problem`."""
    return ApiError("validation_error", f"`{name}` {problem}.")


def parse_uuid_parameter(name: str, value: str) -> str:
    """Return `value` in lower case. Raise ApiError if it is not a UUID."""
    if not is_uuid(value):
        raise create_parameter_error(name, "must be a UUID")
    return value.lower()


def reject_unknown_parameters(names: Iterable[str], declared_names: Set[str]) -> None:
    """Raise ApiError for the first of `names` that is not in `declared_names`."""
    for name in names:
        if name not in declared_names:
            accepted_names = ", ".join(f"`{declared_name}`" for declared_name in sorted(declared_names))
            raise create_parameter_error(
                name[:_MAX_QUOTED_NAME_CHARACTERS], f"is not a parameter. This route accepts {accepted_names}"
            )
