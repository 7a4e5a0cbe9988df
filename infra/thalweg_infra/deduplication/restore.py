"""Restoring the deduplication index from ClickHouse, which is much faster than replaying the log."""

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import deliveries, events
from thalweg_infra.deduplication.index import DeduplicationIndex
from thalweg_schemas.rows.events import Watermark
from thalweg_schemas.sequences import SequenceMap

_BATCH_SIZE = 20_000


async def restore_index(
    deduplication_index: DeduplicationIndex,
    clickhouse: ClickHouse,
    watermarks: list[Watermark],
    *,
    sequence_map: SequenceMap | None = None,
) -> None:
    """Advance the index to `watermarks`, which all belong to one partition. Safe to interrupt and repeat.

    With a `sequence_map` it also restores the content keys of events, which only the projector needs.
    """
    if not watermarks:
        return
    partition = watermarks[0].log_partition
    last_indexed_offset = deduplication_index.begin_read().get_end_offsets().get(partition, 0) - 1
    for watermark in watermarks:
        if watermark.log_offset > last_indexed_offset:
            await _restore_deliveries(deduplication_index, clickhouse, watermark, last_indexed_offset)
            if sequence_map:
                last_sequence = sequence_map.get_last_sequence(partition, last_indexed_offset)
                await _restore_content_keys(deduplication_index, clickhouse, watermark, last_sequence)
    with deduplication_index.begin_write() as transaction:
        transaction.advance_end_offset(partition, max(watermark.log_offset for watermark in watermarks) + 1)


async def _restore_deliveries(
    deduplication_index: DeduplicationIndex, clickhouse: ClickHouse, watermark: Watermark, after_offset: int
) -> None:
    while envelopes := await deliveries.list_envelopes_after(
        clickhouse, watermark, after_offset, _BATCH_SIZE
    ):
        with deduplication_index.begin_write() as transaction:
            for offset, envelope in envelopes:
                transaction.register_delivery(watermark.log_partition, offset, envelope)
        after_offset = envelopes[-1][0]


async def _restore_content_keys(
    deduplication_index: DeduplicationIndex, clickhouse: ClickHouse, watermark: Watermark, after_sequence: int
) -> None:
    position = await events.find_position(clickhouse, watermark, after_sequence)
    for start in range(position, watermark.event_count, _BATCH_SIZE):
        end = min(start + _BATCH_SIZE, watermark.event_count)
        content_keys = await events.list_content_keys(clickhouse, watermark.workspace, start, end)
        with deduplication_index.begin_write() as transaction:
            for content_key, sequence in content_keys:
                transaction.register_content_hash(content_key, sequence)
