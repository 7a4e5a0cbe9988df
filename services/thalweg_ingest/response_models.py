"""The responses of the ingest API. Class names are released OpenAPI schema names."""

from typing import Annotated, Any, Literal, Self

import msgspec

from thalweg_core.pagination import Pagination
from thalweg_infra.clickhouse.tables.deliveries import DeliveryDetail, DeliverySummary, ProducerStatistics
from thalweg_schemas.records.delivery import BodyMetadata, DeliveryKind
from thalweg_schemas.records.progress import StallReason
from thalweg_schemas.rows.events import DeliveryState
from thalweg_schemas.timestamps import format_ms
from thalweg_schemas.validation_issues import IssueCode, ValidationIssue

_ISSUE_CODE_DESCRIPTION = (
    f"The cause: {', '.join(f'`{code}`' for code in IssueCode)}. Later releases may add codes."
)


class Receipt(msgspec.Struct):
    delivery_id: str
    state: Literal["accepted"]
    duplicate: bool
    item_count: int
    invalid_item_count: int


class BatchSummary(msgspec.Struct):
    received: int
    successful: int
    failed: int
    retriable: int
    non_retriable: int


class FailedEvent(msgspec.Struct):
    index: int
    reason: str
    retriable: bool


class BatchReceipt(msgspec.Struct):
    """OpenLineage's batch response, followed by the fields of a receipt."""

    status: Literal["success", "partial_success"]
    summary: BatchSummary
    failed_events: list[FailedEvent]
    delivery_id: str
    state: Literal["accepted"]
    duplicate: bool
    item_count: int
    invalid_item_count: int

    @classmethod
    def from_receipt(cls, receipt: Receipt, metadata: BodyMetadata) -> Self:
        failed_count = len(metadata.failures)
        return cls(
            "partial_success" if failed_count else "success",
            BatchSummary(
                received=metadata.item_count,
                successful=metadata.item_count - failed_count,
                failed=failed_count,
                retriable=0,
                non_retriable=failed_count,
            ),
            [FailedEvent(index, reason, retriable=False) for index, reason in metadata.failures.items()],
            *msgspec.structs.astuple(receipt),
        )


class Delivery(msgspec.Struct):
    delivery_id: str
    state: DeliveryState
    kind: DeliveryKind
    workspace_id: str
    connector_id: str | None
    provider_key: str | None
    run_id: str | None
    resubmission_of: str | None
    source: str | None
    received_at: str
    sha256: str | None
    item_count: int
    projected_item_count: int
    duplicate_item_count: int
    invalid_item_count: int

    @classmethod
    def from_summary(
        cls, summary: DeliverySummary, *, is_administrator: bool, **subclass_fields: Any
    ) -> Self:
        _, envelope, state, duplicate_count, rejected_count, has_masked_values = summary
        # The digest of a body that is not served in full would let a caller test guesses of a credential.
        is_digest_visible = is_administrator or (state == "projected" and not has_masked_values)
        projected_count = 0 if state == "accepted" else envelope.item_count - duplicate_count - rejected_count
        return cls(
            delivery_id=envelope.id,
            state=state,
            kind=envelope.kind,
            workspace_id=envelope.workspace,
            connector_id=envelope.connector,
            provider_key=envelope.provider,
            run_id=envelope.run_id,
            resubmission_of=envelope.resubmission_of,
            source=envelope.source,
            received_at=format_ms(envelope.received_ms),
            sha256=envelope.digest.hex() if is_digest_visible else None,
            item_count=envelope.item_count,
            projected_item_count=projected_count,
            duplicate_item_count=duplicate_count,
            invalid_item_count=rejected_count,
            **subclass_fields,
        )


class Finding(msgspec.Struct):
    """A validation error or warning about the item at `index`. `pointer` is a JSON pointer into the item."""

    index: int
    pointer: str
    message: str
    code: Annotated[str, msgspec.Meta(description=_ISSUE_CODE_DESCRIPTION)]

    @classmethod
    def from_issue(cls, issue: ValidationIssue) -> Self:
        return cls(issue.index, issue.pointer, issue.message, issue.code)


class DeliveryStatus(Delivery):
    sequences: list[str]
    errors: list[Finding]
    warnings: list[Finding]

    @classmethod
    def from_detail(cls, detail: DeliveryDetail, *, is_administrator: bool) -> Self:
        return cls.from_summary(
            detail.summary,
            is_administrator=is_administrator,
            sequences=[str(sequence) for sequence in detail.sequences],
            errors=[Finding.from_issue(issue) for issue in detail.errors],
            warnings=[Finding.from_issue(issue) for issue in detail.warnings],
        )


class DeliveryPage(msgspec.Struct):
    data: list[Delivery]
    pagination: Pagination


class TopicStatus(msgspec.Struct):
    topic: str
    waiting_record_count: int | None


class ProducerStatus(msgspec.Struct):
    provider_key: str | None
    last_seen_at: str
    item_count: int
    invalid_item_count: int
    last_rejected_at: str | None

    @classmethod
    def from_statistics(cls, statistics: ProducerStatistics) -> Self:
        return cls(
            provider_key=statistics.provider,
            last_seen_at=format_ms(statistics.last_seen_ms),
            item_count=statistics.item_count,
            invalid_item_count=statistics.rejected_item_count,
            last_rejected_at=format_ms(statistics.last_rejected_ms) if statistics.last_rejected_ms else None,
        )


class Stall(msgspec.Struct):
    reason: StallReason
    message: str
    delivery_id: str | None  # None if the oldest unprojected delivery belongs to another workspace


class Status(msgspec.Struct):
    workspace_id: str
    lenient: bool
    clickhouse_up: bool
    event_count: int | None
    waiting_delivery_count: int
    oldest_waiting_seconds: float | None
    stall: Stall | None
    topics: list[TopicStatus]
    producers: list[ProducerStatus]
