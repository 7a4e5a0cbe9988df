"""Rebuilds a workspace's derived tables from its stored events, as a new generation beside the current one.

`thalweg rebuild` projects the history. Only the projector knows the workspace's latest position, so it adds
the remaining events and switches to the new generation.
"""

import asyncio
import time
from collections.abc import Callable

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import events, generations, rebuilds, watermarks
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.retry import retry_until_available
from thalweg_schemas import lossless_json
from thalweg_schemas.records.event import reconstruct_original_event
from thalweg_schemas.rows.events import EventRow, Watermark
from thalweg_schemas.rows.graph import Generation, RebuildRow
from thalweg_schemas.timestamps import get_current_time_ms
from thalweg_streams.graph.projector import GraphProjector
from thalweg_streams.graph.rows import GraphRows
from thalweg_streams.transform.issues import ValidationReport, validate_timestamp
from thalweg_streams.transform.validation import validate_event

_MAX_REMAINING_EVENTS = 20_000  # left for the projector
_SWITCH_TIMEOUT_SECONDS = 120
_SWITCH_POLL_INTERVAL_SECONDS = 0.1
_READ_GRACE_PERIOD_SECONDS = 1  # for reads of the old generation that are in progress


def create_next_generation(watermark: Watermark) -> Generation:
    """Return a generation above that of `watermark`, numbered by the current time."""
    return Generation(watermark.workspace, max(get_current_time_ms(), watermark.generation + 1))


async def rebuild_workspace(
    clickhouse: ClickHouse, workspace: str, on_progress: Callable[[int, int], None]
) -> int:
    """Rebuild `workspace`, and return its event count once the new generation is in use.

    Calls `on_progress(position, event_count)` after each batch. Raises ConfigurationError if no projector
    switches to the new generation in time.
    """
    watermark = await watermarks.get_watermark(clickhouse, workspace)
    if not watermark.event_count:
        return 0
    generation, graph_projector = create_next_generation(watermark), GraphProjector(clickhouse)
    position = 0
    while not position or watermark.event_count - position > _MAX_REMAINING_EVENTS:
        while position < watermark.event_count:
            position = await project_stored_events(
                clickhouse, graph_projector, generation, position, watermark.event_count
            )
            on_progress(position, watermark.event_count)
        watermark = await watermarks.get_watermark(clickhouse, workspace)

    await rebuilds.insert_rows(clickhouse, [RebuildRow(*generation, position)])
    watermark = await _wait_for_switch(clickhouse, generation)
    await asyncio.sleep(_READ_GRACE_PERIOD_SECONDS)
    await generations.delete_older_generations(clickhouse, generation)
    return watermark.event_count


async def project_stored_events(
    clickhouse: ClickHouse, graph_projector: GraphProjector, generation: Generation, after: int, until: int
) -> int:
    """Write the first batch of the positions `(after, until]` to `generation`. Return its last position."""
    event_rows = await retry_until_available(
        "read stored events", lambda: events.read_rows(clickhouse, generation.workspace, after, until)
    )
    graph_rows = GraphRows(generation)
    for event_row in event_rows:
        _add_stored_event(graph_projector, graph_rows, event_row)
    await graph_projector.write_rows([graph_rows])
    return event_rows[-1].position


async def _wait_for_switch(clickhouse: ClickHouse, generation: Generation) -> Watermark:
    deadline = time.monotonic() + _SWITCH_TIMEOUT_SECONDS
    while True:
        watermark = await watermarks.get_watermark(clickhouse, generation.workspace)
        if watermark.generation >= generation.generation:
            return watermark
        if time.monotonic() > deadline:
            raise ConfigurationError(
                f"No projector has switched to the rebuilt tables within {_SWITCH_TIMEOUT_SECONDS} s. "
                "The next projector that runs will switch to them."
            )
        await asyncio.sleep(_SWITCH_POLL_INTERVAL_SECONDS)


def _add_stored_event(graph_projector: GraphProjector, graph_rows: GraphRows, row: EventRow) -> None:
    """Validate leniently, because the event was already accepted."""
    report = ValidationReport(0)
    if row.kind == "lab":
        time_ns = validate_timestamp(lossless_json.decode(row.body)["timestamp"], "timestamp", True, report)
        graph_projector.add_event(graph_rows, row, time_ns, None)
        return
    original_event = reconstruct_original_event(row.body)
    if original_event and (event := validate_event(lossless_json.decode(original_event), True, report)):
        graph_projector.add_event(graph_rows, row, event.time_ns, event.normalized)
