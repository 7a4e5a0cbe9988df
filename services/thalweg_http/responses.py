"""JSON responses that msgspec encodes."""

from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from thalweg_schemas import lossless_json


def to_json_response(
    content: Any, status_code: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Encode `content` without rounding numbers. A `msgspec.Raw` value is copied without being parsed."""
    return Response(lossless_json.encode(content), status_code, headers, "application/json")
