"""Projects events into the derived tables."""

import logging

from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import edge_sets, links, nodes, observations, quality_results, runs
from thalweg_infra.clickhouse.tables.inserts import insert_with_retry
from thalweg_infra.retry import gather_all
from thalweg_schemas.ids import derive_uuid
from thalweg_schemas.rows.events import EventRow
from thalweg_streams.graph.lineage_recorder import LineageRecorder
from thalweg_streams.graph.rows import GraphRows, RunEvent, RunLineageReferences
from thalweg_streams.graph.run_aggregator import RunAggregator
from thalweg_streams.transform.lineage_extractor import JsonObject

log = logging.getLogger(__name__)

_NO_LINEAGE = RunLineageReferences()


class GraphProjector:
    """Caches what it has derived, so every GraphRows that it fills must be written, in the same order."""

    def __init__(self, clickhouse: ClickHouse) -> None:
        self._clickhouse = clickhouse
        self._lineage_recorder = LineageRecorder()
        self._run_aggregator = RunAggregator(clickhouse, self._lineage_recorder)

    def add_event(self, rows: GraphRows, row: EventRow, time_ns: int, event: JsonObject | None) -> None:
        """Add the event of `row` to `rows`. `event` is the normalized event, or None for a lab event."""
        if event is None:
            rows.run_events.append(
                RunEvent(row.run_id, "lab", row.position, time_ns, None, row.provider, _NO_LINEAGE, None)
            )
            return
        try:
            references = self._lineage_recorder.record_event(rows, row, time_ns, event)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            log.error(
                "Event %d of workspace %s is omitted from the graph: %s.",
                row.sequence,
                row.workspace,
                type(error).__name__,
            )
            return
        if row.kind == "run":
            event_type, facets = event.get("eventType"), event["run"].get("facets")
            run_event = RunEvent(
                row.run_id, "openlineage", row.position, time_ns, event_type, row.provider, references, facets
            )
            rows.run_events.append(run_event)
        elif references.edge_sets:
            # Static lineage is stored as a completed run, so that time filters apply to it.
            run_id = derive_uuid("declaration", row.content_key)
            rows.run_events.append(
                RunEvent(run_id, "declaration", row.position, time_ns, "COMPLETE", "", references, None)
            )

    async def write_rows(self, batches: list[GraphRows]) -> None:
        """Return once the rows of `batches` are durable. Retries transient errors, and raises QueryError."""
        clickhouse = self._clickhouse
        await gather_all(
            self._write_runs(batches),
            insert_with_retry(
                clickhouse, observations, [row for rows in batches for row in rows.build_observations()]
            ),
            insert_with_retry(clickhouse, nodes, [row for rows in batches for row in rows.nodes]),
            insert_with_retry(clickhouse, edge_sets, [row for rows in batches for row in rows.edge_sets]),
            insert_with_retry(
                clickhouse, quality_results, [row for rows in batches for row in rows.quality_results]
            ),
        )

    async def _write_runs(self, batches: list[GraphRows]) -> None:
        run_rows = [row for rows in batches for row in await self._run_aggregator.aggregate_runs(rows)]
        # Links first: a replay skips the events that a stored run includes, and would not add their links.
        await insert_with_retry(self._clickhouse, links, [row for rows in batches for row in rows.links])
        await insert_with_retry(self._clickhouse, runs, run_rows)
