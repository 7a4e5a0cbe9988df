"""Detection of stalled partitions, from the progress reports in the projectors' offset commits."""

import asyncio

from thalweg_http.service import Context
from thalweg_infra.deduplication.index import IndexedDelivery
from thalweg_schemas.records.progress import STALL_TIMEOUT_SECONDS, ProgressReport, Stall, decode_report
from thalweg_schemas.timestamps import get_current_time_ms

_MIN_WAIT_MS = 1_000  # a healthy pipeline stays below it, and then costs no request to Kafka
_MAX_REPORT_AGE_MS = (STALL_TIMEOUT_SECONDS + 10) * 1_000  # a live projector reports a stall sooner
_NO_PROJECTOR = Stall(
    "no_projector", "No projector reports on this partition: none runs, or it crashes or hangs."
)


async def fetch_stalls(context: Context, oldest_waiting: dict[int, IndexedDelivery]) -> dict[int, Stall]:
    """Return the stalls by partition, given the oldest unprojected delivery of each partition."""
    received_ms = {partition: delivery.envelope.received_ms for partition, delivery in oldest_waiting.items()}
    if all(get_current_time_ms() - time_ms < _MIN_WAIT_MS for time_ms in received_ms.values()):
        return {}
    group, topic = context.settings.projector_group, context.settings.deliveries_topic
    commits = await asyncio.to_thread(context.kafka_admin.fetch_commits, group, topic)
    reports = {partition: decode_report(metadata) for partition, (_, metadata) in commits.items()}
    return {
        partition: stall
        for partition, time_ms in received_ms.items()
        if (stall := _detect_stall(reports.get(partition, ProgressReport()), time_ms))
    }


def _detect_stall(report: ProgressReport, received_ms: int) -> Stall | None:
    if get_current_time_ms() - max(report.reported_ms, received_ms) > _MAX_REPORT_AGE_MS:
        return _NO_PROJECTOR
    return report.stall if report.reported_ms >= received_ms else None
