"""The table `delivery_log`: the envelope and the result of each projected delivery. Ranges are offsets."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from thalweg_infra.clickhouse.client import ALL_CORES_CLAUSE, ClickHouse
from thalweg_schemas.records.delivery import Envelope
from thalweg_schemas.rows.events import STORED_ENVELOPE_FIELDS, DeliveryRow, DeliveryState, Watermark
from thalweg_schemas.validation_issues import ValidationIssue

TABLE = "delivery_log"


class DeliverySummary(NamedTuple):
    offset: int
    envelope: Envelope
    state: DeliveryState = "accepted"
    duplicate_item_count: int = 0
    rejected_item_count: int = 0
    has_masked_values: bool = False


class DeliveryDetail(NamedTuple):
    summary: DeliverySummary
    sequences: list[int]
    errors: list[ValidationIssue]
    warnings: list[ValidationIssue]


class DeliveryFilter(NamedTuple):
    workspace: str
    state: DeliveryState | None
    provider: str | None


class ProducerStatistics(NamedTuple):
    provider: str | None
    last_seen_ms: int
    last_rejected_ms: int  # 0 if no item was ever rejected
    item_count: int
    rejected_item_count: int

    def merge(self, other: ProducerStatistics) -> ProducerStatistics:
        return ProducerStatistics(
            self.provider,
            max(self.last_seen_ms, other.last_seen_ms),
            max(self.last_rejected_ms, other.last_rejected_ms),
            self.item_count + other.item_count,
            self.rejected_item_count + other.rejected_item_count,
        )


_ENVELOPE_COLUMNS = "({})".format(
    ", ".join("base64Encode(digest)" if name == "digest" else name for name in STORED_ENVELOPE_FIELDS)
)
_decode_issues = msgspec.json.Decoder(list[ValidationIssue]).decode
_SUMMARY_COLUMNS = (
    f"log_offset, {_ENVELOPE_COLUMNS}, state, duplicate_item_count, rejected_item_count, has_masked_values"
)
_IN_RANGE = "workspace = {workspace:String} AND log_offset > {after:Int64} AND log_offset <= {until:Int64}"


async def insert_rows(clickhouse: ClickHouse, rows: Sequence[DeliveryRow]) -> None:
    await clickhouse.insert(TABLE, rows)


async def list_delivery_details(
    clickhouse: ClickHouse, workspace: str, offset: int, until: int
) -> list[DeliveryDetail]:
    """Return the delivery at `offset`, and the single-item deliveries at offsets `(offset, until]`.

    `until` must not be past the watermark.
    """
    sql = f"""
        SELECT ({_SUMMARY_COLUMNS}), sequences, errors, warnings FROM delivery_log
        PREWHERE {_IN_RANGE} AND (item_count = 1 OR log_offset = {{after:Int64}} + 1)
    """
    rows = await clickhouse.query_rows(
        tuple[DeliverySummary, list[int], str, str], sql, workspace=workspace, after=offset - 1, until=until
    )
    return [
        DeliveryDetail(summary, sequences, *map(_decode_issues, issues))
        for summary, sequences, *issues in rows
    ]


async def list_deliveries(
    clickhouse: ClickHouse, delivery_filter: DeliveryFilter, until: int, limit: int
) -> list[DeliverySummary]:
    """Return up to `limit` matching deliveries at offsets up to `until`, newest first."""
    sql = f"""
        SELECT {_SUMMARY_COLUMNS} FROM delivery_log
        WHERE {_IN_RANGE} {_build_filter_condition(delivery_filter)}
        ORDER BY log_offset DESC LIMIT 1 BY log_offset LIMIT {{row_limit:UInt32}}
    """
    return await clickhouse.query_rows(
        DeliverySummary, sql, **delivery_filter._asdict(), after=-1, until=until, row_limit=limit
    )


async def count_deliveries(
    clickhouse: ClickHouse, delivery_filter: DeliveryFilter, after: int, until: int
) -> int:
    condition = _build_filter_condition(delivery_filter)
    sql = f"SELECT count() FROM delivery_log FINAL WHERE {_IN_RANGE} {condition} {ALL_CORES_CLAUSE}"
    return await clickhouse.query_scalar(sql, **delivery_filter._asdict(), after=after, until=until)


async def list_producer_statistics(
    clickhouse: ClickHouse, workspace: str, after: int, until: int
) -> list[ProducerStatistics]:
    """Return each provider's statistics, without resubmissions, which are not producer activity."""
    sql = f"""
        SELECT provider, max(received_ms), maxIf(received_ms, rejected_item_count > 0),
            sum(item_count), sum(rejected_item_count)
        FROM delivery_log FINAL WHERE {_IN_RANGE} AND resubmission_of IS NULL GROUP BY provider
    """
    return await clickhouse.query_rows(ProducerStatistics, sql, workspace=workspace, after=after, until=until)


async def list_envelopes_after(
    clickhouse: ClickHouse, watermark: Watermark, after: int, limit: int
) -> list[tuple[int, Envelope]]:
    """Return up to `limit` pairs `(offset, envelope)` from above `after` to `watermark`, oldest first."""
    sql = f"""
        SELECT log_offset, {_ENVELOPE_COLUMNS} FROM delivery_log WHERE {_IN_RANGE}
        ORDER BY log_offset LIMIT {{row_limit:UInt32}}
    """
    return await clickhouse.query_rows(
        tuple[int, Envelope],
        sql,
        workspace=watermark.workspace,
        after=after,
        until=watermark.log_offset,
        row_limit=limit,
    )


def _build_filter_condition(delivery_filter: DeliveryFilter) -> str:
    state = "" if delivery_filter.state is None else " AND state = {state:String}"
    provider = "" if delivery_filter.provider is None else " AND provider = {provider:String}"
    return state + provider
