"""Handling of an ingest request: authorize it, read its body, submit it to the log, return the receipt."""

import functools
import os
from typing import NamedTuple
from urllib.parse import parse_qsl

from prometheus_client import Counter
from starlette.responses import Response
from starlette.types import Receive, Scope

from thalweg_http.authorization import WRITE, parse_bearer_token
from thalweg_http.errors import ApiError
from thalweg_http.parameters import create_parameter_error, parse_uuid_parameter
from thalweg_http.responses import to_json_response
from thalweg_http.service import Context
from thalweg_http.uvicorn_protocol import BODY_RECEIVED
from thalweg_infra.deduplication.index import DeduplicationStatus
from thalweg_ingest.body_reader import MemoryLimiter, RequestBodyReader
from thalweg_ingest.delivery_log_writer import DeliveryLogWriter
from thalweg_ingest.response_models import BatchReceipt, Receipt
from thalweg_schemas import request_body
from thalweg_schemas.limits import MAX_IDEMPOTENCY_KEY_CHARACTERS, MAX_LABEL_CHARACTERS
from thalweg_schemas.records.control import Workspace
from thalweg_schemas.records.delivery import (
    DeduplicationScope,
    DeliveryKind,
    DeliveryRules,
    Envelope,
    create_envelope,
)

_MAX_QUERY_BYTES = 32_768
_CODE_BY_BODY_ERROR = {
    request_body.EmptyBodyError: "openlineage_body_required",
    request_body.InvalidJsonError: "openlineage_invalid_json",
    request_body.TooDeepError: "openlineage_invalid_json",
    request_body.WrongJsonTypeError: "openlineage_invalid_event",
    request_body.TooManyItemsError: "openlineage_too_many_items",
}


class _QueryParameters(NamedTuple):
    workspace_id: str | None
    connector_id: str | None
    provider_key: str | None


class IngestHandler:
    def __init__(self, context: Context, log_writer: DeliveryLogWriter) -> None:
        self._authorizer = context.authorizer
        self._control = context.control
        self._accept_gzip = context.settings.accept_gzip
        self._size_limits = context.size_limits
        self._log_writer = log_writer
        self._memory_limiter = MemoryLimiter()
        counter = Counter(
            "thalweg_deliveries", "Deliveries by deduplication result.", ["outcome"], registry=context.metrics
        )
        self._counters = {status: counter.labels(status.name.lower()) for status in DeduplicationStatus}

    async def handle_request(self, kind: DeliveryKind, scope: Scope, receive: Receive) -> Response:
        """Return the receipt once the delivery is durable. Raise ApiError or UnavailableError."""
        headers: dict[bytes, bytes] = dict(scope["headers"])
        token = await self._authorizer.authenticate(parse_bearer_token(headers.get(b"authorization", b"")))
        query = _parse_query(scope["query_string"])
        workspace = await self._authorizer.authorize(token, query.workspace_id, WRITE)
        run_id = (
            parse_uuid_parameter("runId", scope["path_params"]["runId"])
            if kind in ("lab", "snapshot")
            else None
        )
        connector, provider = query.connector_id or token.connector, query.provider_key or token.provider
        idempotency_key = _parse_idempotency_key(headers)
        is_gzipped = _is_gzipped(headers, is_allowed=kind != "event" or self._accept_gzip)
        is_ndjson = _is_ndjson(headers, is_allowed=kind == "batch")

        max_body_bytes = self._size_limits.max_body_bytes
        with RequestBodyReader(self._memory_limiter, workspace.name, max_body_bytes) as body_reader:
            content_length = int(headers.get(b"content-length", 0))
            body = await body_reader.read_body(
                receive, content_length, is_gzipped=is_gzipped, is_buffered=BODY_RECEIVED in scope
            )
            try:
                metadata = request_body.inspect_body(body, kind, lines=is_ndjson)
            except request_body.BodyError as error:
                raise ApiError(_CODE_BY_BODY_ERROR[type(error)], str(error)) from None
            if idempotency_key is None and kind == "snapshot":
                idempotency_key = os.urandom(16)  # no deduplication by content: A, B, A must end at A
            envelope = create_envelope(
                DeduplicationScope(workspace.name, kind, run_id, connector, provider),
                body,
                metadata,
                workspace.lenient,
                self.get_current_rules(workspace),
                None if idempotency_key is None else (idempotency_key,),
            )
            receipt = await self.submit_delivery(workspace, envelope, body)
        if kind == "batch":
            return to_json_response(BatchReceipt.from_receipt(receipt, metadata))
        return to_json_response(receipt, 202)

    def get_current_rules(self, workspace: Workspace) -> DeliveryRules:
        return DeliveryRules(
            masking_revision=self._control.state.get_masking_revision(workspace.name),
            max_event_bytes=self._size_limits.max_event_bytes,
        )

    async def submit_delivery(self, workspace: Workspace, envelope: Envelope, body: bytes) -> Receipt:
        """Write a delivery and return its receipt. Raise ApiError on a key or provider conflict."""
        status, original = await self._log_writer.submit(workspace.partition, envelope, body)
        self._counters[status].inc()
        if status is DeduplicationStatus.KEY_CONFLICT:
            message = f"This `Idempotency-Key` was used with other bytes, in delivery {original.id}."
            raise ApiError("lineage_idempotency_conflict", message, delivery_id=original.id)
        if status is DeduplicationStatus.PROVIDER_CONFLICT:
            binding = (
                "no connector" if original.connector is None else f"the connector `{original.connector}`"
            )
            raise ApiError("lineage_provider_scope_conflict", f"This `provider_key` is bound to {binding}.")
        is_duplicate = status is DeduplicationStatus.DUPLICATE
        return Receipt(
            original.id, "accepted", is_duplicate, original.item_count, original.invalid_item_count
        )


@functools.lru_cache(256)  # a producer sends the same query string with every request
def _parse_query(query_string: bytes) -> _QueryParameters:
    if len(query_string) > _MAX_QUERY_BYTES:
        raise ApiError("validation_error", f"The query string exceeds {_MAX_QUERY_BYTES:,} bytes.")
    try:
        pairs = parse_qsl(query_string.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise ApiError("validation_error", "The query string is not valid UTF-8.") from None
    return _QueryParameters(*(_get_label_parameter(pairs, name) for name in _QueryParameters._fields))


def _get_label_parameter(pairs: list[tuple[str, str]], name: str) -> str | None:
    values = {value for key, value in pairs if key == name}
    if len(values) > 1:
        raise create_parameter_error(name, "is given more than once")
    if any(not 1 <= len(value) <= MAX_LABEL_CHARACTERS for value in values):
        raise create_parameter_error(name, f"must have 1 to {MAX_LABEL_CHARACTERS} characters")
    return values.pop() if values else None


def _parse_idempotency_key(headers: dict[bytes, bytes]) -> bytes | None:
    key = headers.get(b"idempotency-key")
    if key is not None and not 1 <= len(key.decode(errors="replace")) <= MAX_IDEMPOTENCY_KEY_CHARACTERS:
        raise create_parameter_error(
            "Idempotency-Key", f"must have 1 to {MAX_IDEMPOTENCY_KEY_CHARACTERS} characters"
        )
    return key


def _is_gzipped(headers: dict[bytes, bytes], *, is_allowed: bool) -> bool:
    """Raise ApiError for any other compression, and for gzip unless `is_allowed`."""
    encoding = headers.get(b"content-encoding", b"").lower()
    if encoding in (b"", b"identity"):
        return False
    if is_allowed and encoding in (b"gzip", b"x-gzip"):
        return True
    supported = "gzip or identity" if is_allowed else "identity on this route; the batch route accepts gzip"
    raise ApiError("openlineage_content_encoding_unsupported", f"`Content-Encoding` must be {supported}.")


def _is_ndjson(headers: dict[bytes, bytes], *, is_allowed: bool) -> bool:
    """Raise ApiError for a media type other than JSON and NDJSON, and for NDJSON unless `is_allowed`."""
    media_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
    if media_type == b"application/json":
        return False
    if is_allowed and media_type == b"application/x-ndjson":
        return True
    raise create_parameter_error(
        "Content-Type", "must be application/json" + (" or application/x-ndjson" if is_allowed else "")
    )
