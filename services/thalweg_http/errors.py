"""The error envelope, the error codes, and the mapping of exceptions to responses."""

import logging
from typing import Annotated

import msgspec
from starlette.responses import Response

from thalweg_core.errors import ConflictError, DomainError, InvalidArgumentError, NotFoundError
from thalweg_http.request_logging import ERROR_CODE_HEADER
from thalweg_http.responses import to_json_response
from thalweg_infra.clickhouse.errors import QueryError
from thalweg_infra.errors import ConfigurationError, UnavailableError
from thalweg_infra.logging_config import request_id

log = logging.getLogger(__name__)

STATUS_BY_CODE = {
    "bad_request": 400,
    "invalid_content_length": 400,
    "invalid_cursor": 400,
    "openlineage_body_required": 400,
    "openlineage_invalid_event": 400,
    "openlineage_invalid_gzip": 400,
    "openlineage_invalid_json": 400,
    "unauthorized": 401,
    "insufficient_scope": 403,
    "insufficient_workspace_role": 403,
    "workspace_token_mismatch": 403,
    "delivery_not_found": 404,
    "node_not_found": 404,
    "not_found": 404,
    "run_not_found": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "delivery_not_projected": 409,
    "delivery_not_rejected": 409,
    "lineage_idempotency_conflict": 409,
    "lineage_provider_scope_conflict": 409,
    "openlineage_body_too_large": 413,
    "openlineage_too_many_items": 413,
    "openlineage_content_encoding_unsupported": 415,
    "openlineage_workspace_required": 422,
    "validation_error": 422,
    "headers_too_large": 431,
    "internal_error": 500,
    "service_unavailable": 503,
}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


class ErrorDetail(msgspec.Struct):
    code: str
    message: str
    request_id: str
    delivery_id: Annotated[
        str | msgspec.UnsetType,
        msgspec.Meta(description="Only with `lineage_idempotency_conflict`: the key's original delivery."),
    ] = msgspec.UNSET


class ErrorEnvelope(msgspec.Struct):
    detail: ErrorDetail


class ApiError(Exception):
    """An error response. `code` is a key of STATUS_BY_CODE, and `message` is shown to the caller."""

    def __init__(
        self, code: str, message: str, *, delivery_id: str | msgspec.UnsetType = msgspec.UNSET
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status_code = STATUS_BY_CODE[code]
        self.delivery_id = delivery_id


def to_error_response(error: Exception, *, on_read_route: bool = False) -> Response:
    """Return the response for any exception. Details that are unsafe to show go only to the log."""
    current_request_id = request_id.get() or ""
    if isinstance(error, DomainError) and (status_code := _get_domain_status_code(error)):
        detail = ErrorDetail(error.code, str(error), current_request_id)
    else:
        api_error = _to_api_error(error)
        status_code = api_error.status_code
        detail = ErrorDetail(api_error.code, str(api_error), current_request_id, api_error.delivery_id)
    # For an invalid parameter, the read API responds with 400 and the ingest API with 422.
    if on_read_route and status_code == 422:
        status_code = 400
    headers = {ERROR_CODE_HEADER: detail.code, **_HEADERS_BY_STATUS.get(status_code, {})}
    return to_json_response(ErrorEnvelope(detail), status_code, headers)


def _get_domain_status_code(error: DomainError) -> int | None:
    """Return the status of the error's code, or else of its category. None for an error with no category."""
    match error:
        case InvalidArgumentError():
            return STATUS_BY_CODE.get(error.code, 422)
        case NotFoundError():
            return 404
        case ConflictError():
            return 409
    return None


def _to_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case UnavailableError():
            if cause := str(error.__cause__ or ""):
                log.info("A request failed: %s %s", error, cause)
            return ApiError("service_unavailable", f"{error} Try again.")
        case QueryError():
            log.error("A request failed: %s", error)
            return ApiError("internal_error", f"{error.summary} The server's log has the message.")
        case ConfigurationError():
            log.error("A request failed: %s", error)
            return ApiError("service_unavailable", "The server is misconfigured. Its log has the cause.")
    log.error("A request failed.", exc_info=error)
    return ApiError(
        "internal_error", "Internal error. The server's log has the traceback under `request_id`."
    )
