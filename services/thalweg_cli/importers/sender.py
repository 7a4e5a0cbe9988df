"""Sending requests in input order while reading continues, and collecting each delivery's result."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import click
import msgspec

from thalweg_cli.api_client import ApiClient, ApiRequestError
from thalweg_cli.importers.requests import Request, create_batch_request
from thalweg_schemas.limits import MAX_ITEMS, MIB
from thalweg_schemas.validation_issues import LENIENT_CODES, LENIENT_POINTERS, IssueCode

_MAX_BATCH_BYTES = 2 * MIB
_MAX_BATCH_ITEMS = MAX_ITEMS // 2
_MAX_PENDING_BYTES = 48 * MIB  # enough to keep the projector busy
_MAX_PENDING_REQUESTS = 1_000
_NOTICE_AFTER_SECONDS = 30


class SourceLocation(NamedTuple):
    file: str
    line: int


@dataclass
class SendStatistics:
    """Item counts, and the workspace that the server reported (empty until the first result)."""

    accepted: int = 0
    duplicate: int = 0
    rejected: int = 0
    recoverable: int = 0  # rejected items that a lenient workspace would accept
    with_warnings: int = 0
    workspace: str = ""


class _Receipt(msgspec.Struct):
    delivery_id: str
    duplicate: bool


class _ItemRejection(NamedTuple):
    message: str
    codes: frozenset[str] = frozenset()  # empty if the server rejected the request, not a delivery's item
    pointers: frozenset[str] = frozenset()

    @property
    def is_recoverable(self) -> bool:
        """Whether a lenient workspace would accept the item."""
        return bool(self.codes) and self.codes <= LENIENT_CODES

    @property
    def should_resubmit(self) -> bool:
        """Errors that were stored without a code may be recoverable too, depending on their fields."""
        if IssueCode.UNSPECIFIED in self.codes:
            return self.pointers <= LENIENT_POINTERS
        return self.is_recoverable


class _DeliveryResult(NamedTuple):
    accepted: int
    duplicate: int
    rejections: dict[int, _ItemRejection]  # by the item's index in the request
    with_warnings: int = 0
    workspace: str = ""


class _PendingRequest(NamedTuple):
    locations: list[SourceLocation]
    body_bytes: int
    result: Future[_DeliveryResult]


_decode_receipt = msgspec.json.Decoder(_Receipt).decode


class Sender:
    """Sends one request at a time, so that sequences follow the input order.

    Not thread-safe. Methods block while too many requests await their result, and raise the errors of
    ApiClient. `on_rejection` is called in the caller's thread, once for each rejected item.
    """

    def __init__(
        self,
        api: ApiClient,
        parameters: dict[str, object],
        on_rejection: Callable[[SourceLocation, str], None],
    ) -> None:
        self.statistics = SendStatistics()
        self._api, self._parameters, self._on_rejection = api, parameters, on_rejection
        self._send_executor, self._poll_executor = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._batch_events: list[bytes] = []
        self._batch_locations: list[SourceLocation] = []
        self._batch_bytes = 0
        self._pending: deque[_PendingRequest] = deque()
        self._pending_bytes = 0

    def add_event(self, location: SourceLocation, event: bytes) -> None:
        """Add an OpenLineage event to the current batch."""
        if self._batch_bytes + len(event) > _MAX_BATCH_BYTES or len(self._batch_events) == _MAX_BATCH_ITEMS:
            self.flush()
        self._batch_events.append(event)
        self._batch_locations.append(location)
        self._batch_bytes += len(event) + 1

    def add_request(self, location: SourceLocation, request: Request) -> None:
        """Submit the current batch, and then `request`."""
        self.flush()
        self._submit_request([location], request)

    def reject(self, location: SourceLocation, message: str) -> None:
        self.statistics.rejected += 1
        self._on_rejection(location, message)

    def flush(self) -> None:
        """Submit the current batch, and collect the results that are ready."""
        events, locations = self._batch_events, self._batch_locations
        self._batch_events, self._batch_locations, self._batch_bytes = [], [], 0
        if events:
            self._submit_request(locations, create_batch_request(events))
        while self._pending and self._pending[0].result.done():
            self._collect_next_result()

    def finish(self) -> None:
        """Submit the current batch, and block until `statistics` includes every result."""
        self.flush()
        while self._pending:
            self._collect_next_result()

    def close(self) -> None:
        """Cancel the requests that have not started. Does not block."""
        for executor in (self._send_executor, self._poll_executor):
            executor.shutdown(wait=False, cancel_futures=True)

    def _submit_request(self, locations: list[SourceLocation], request: Request) -> None:
        while len(self._pending) >= _MAX_PENDING_REQUESTS or self._pending_bytes > _MAX_PENDING_BYTES:
            self._collect_next_result()
        receipts = self._send_executor.submit(self._send_request, request)
        result = self._poll_executor.submit(
            lambda: _merge_results(map(self._resolve_receipt, receipts.result()))
        )
        self._pending.append(_PendingRequest(locations, len(request.body), result))
        self._pending_bytes += len(request.body)

    def _collect_next_result(self) -> None:
        pending = self._pending.popleft()
        result = pending.result.result()
        self._pending_bytes -= pending.body_bytes
        self.statistics.accepted += result.accepted
        self.statistics.duplicate += result.duplicate
        self.statistics.with_warnings += result.with_warnings
        self.statistics.workspace = result.workspace or self.statistics.workspace
        for index, rejection in result.rejections.items():
            self.statistics.recoverable += rejection.is_recoverable
            self.reject(pending.locations[index], rejection.message)

    def _send_request(self, request: Request) -> list[_Receipt | _ItemRejection]:
        """Return receipts, and rejections of single items, that cover the items of `request` in order."""
        try:
            return [_decode_receipt(self._api.call(*request, **self._parameters))]
        except ApiRequestError as error:
            if error.status == 409 and (delivery_id := error.detail.get("delivery_id")):
                # The key is derived from the content, so that delivery is this event with other formatting.
                return [_Receipt(delivery_id, duplicate=True)]
            if error.status not in (400, 413):
                raise
            # Bisect: one invalid line can fail a batch, and a proxy may have a lower body size limit.
            lines = request.body.split(b"\n")
            if len(lines) == 1:
                return [_ItemRejection(str(error))]
            halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
            return [receipt for half in halves for receipt in self._send_request(create_batch_request(half))]

    def _resolve_receipt(self, receipt: _Receipt | _ItemRejection) -> _DeliveryResult:
        if isinstance(receipt, _ItemRejection):
            return _DeliveryResult(0, 0, {0: receipt})
        result = self._wait_for_result(receipt)
        if not (receipt.duplicate and any(item.should_resubmit for item in result.rejections.values())):
            return result
        # A duplicate keeps the result of the original delivery, and the workspace may be lenient by now.
        response = self._api.call("POST", f"/api/v1/deliveries/{receipt.delivery_id}/resubmit")
        resubmitted, original_indexes = self._wait_for_result(_decode_receipt(response)), [*result.rejections]
        return resubmitted._replace(
            duplicate=result.duplicate + resubmitted.duplicate,
            rejections={original_indexes[index]: item for index, item in resubmitted.rejections.items()},
        )

    def _wait_for_result(self, receipt: _Receipt) -> _DeliveryResult:
        """Long-poll, without a timeout, until the projector has processed the delivery."""
        path = f"/api/v1/deliveries/{receipt.delivery_id}"
        notice_time = time.monotonic() + _NOTICE_AFTER_SECONDS
        while (status := self._api.get(path, wait=1))["state"] == "accepted":
            if time.monotonic() > notice_time:
                click.echo("The events are stored, but not yet projected: see `thalweg status`.", err=True)
                notice_time = float("inf")
        errors_by_index: dict[int, list[dict[str, Any]]] = {}
        for error in status["errors"]:
            errors_by_index.setdefault(error["index"], []).append(error)
        rejections = {index: _summarize_errors(errors) for index, errors in errors_by_index.items()}
        valid_count = status["item_count"] - len(rejections)
        new_count = 0 if receipt.duplicate else status["projected_item_count"]
        with_warnings = len({warning["index"] for warning in status["warnings"]})
        return _DeliveryResult(
            new_count, valid_count - new_count, rejections, with_warnings, status["workspace_id"]
        )


def _summarize_errors(errors: list[dict[str, Any]]) -> _ItemRejection:
    """Combine the validation errors of one item."""
    codes = frozenset(error["code"] for error in errors)
    pointers = frozenset(error["pointer"] for error in errors)
    return _ItemRejection(" ".join(map(_format_error, errors)), codes, pointers)


def _format_error(error: dict[str, Any]) -> str:
    pointer_suffix = f" ({error['pointer']})" if error["pointer"].count("/") > 1 else ""
    return f"{error['message'].removesuffix('.')}{pointer_suffix}."


def _merge_results(results: Iterable[_DeliveryResult]) -> _DeliveryResult:
    """Combine the results of consecutive parts of a request, with indexes relative to the whole request."""
    merged = _DeliveryResult(0, 0, {})
    for result in results:
        first_index = merged.accepted + merged.duplicate + len(merged.rejections)
        merged = _DeliveryResult(
            merged.accepted + result.accepted,
            merged.duplicate + result.duplicate,
            merged.rejections | {first_index + index: item for index, item in result.rejections.items()},
            merged.with_warnings + result.with_warnings,
            result.workspace or merged.workspace,
        )
    return merged
