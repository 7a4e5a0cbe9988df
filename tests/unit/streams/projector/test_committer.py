"""The commit order: rows, watermarks, the `events` topic, offsets."""

import asyncio
from contextlib import nullcontext

import pytest

from thalweg_infra.errors import RestartError
from thalweg_schemas.rows.events import EventRow, Watermark
from thalweg_streams.graph.projector import GraphProjector
from thalweg_streams.projector.batch_builder import RowBatch
from thalweg_streams.projector.committer import Committer

STEPS = ["event_log", "watermarks", "publish", "commit offset"]
WATERMARK = Watermark("w", 0, log_offset=0, last_sequence=1, event_count=1)
EVENT = EventRow("w", 1, 1, 0, "lab", "", "lineage", "", 0, "", "", b"", b"{}")


class InjectedError(Exception):
    pass


class FakeServices:
    """Stands in for ClickHouse, the producer and the progress monitor, and records the completed steps."""

    def __init__(self, failing_step=None):
        self.failing_step = failing_step
        self.completed_steps = []

    def complete_step(self, step):
        if step == self.failing_step:
            raise InjectedError
        self.completed_steps.append(step)

    async def insert(self, table, rows):
        await asyncio.sleep(0)  # A step that is not awaited would overtake this one.
        if rows:
            self.complete_step(table)

    async def query_rows(self, *_, **__):
        return []

    def send(self, records):
        list(records)

    def flush(self):
        self.complete_step("publish")

    def record_commit(self, partition, next_offset):
        assert (partition, next_offset) == (0, 1)
        self.complete_step("commit offset")


def commit_event(committer, services):
    batch = RowBatch(events=[EVENT], watermarks={"w": WATERMARK})
    asyncio.run(committer.commit_batch(batch, {0: range(1)}, GraphProjector(services)))


@pytest.mark.parametrize("failing_step", [*STEPS, None])
def test_commit_runs_steps_in_order_and_stops_at_failure(failing_step):
    services = FakeServices(failing_step)
    with pytest.raises(InjectedError) if failing_step else nullcontext():
        commit_event(Committer(services, services, services), services)
    assert services.completed_steps == STEPS[: STEPS.index(failing_step) if failing_step else None]


def test_lost_watermark_stops_commit_before_next_watermark():
    services = FakeServices()
    committer = Committer(services, services, services)
    committer.track_watermarks({"w": WATERMARK})
    with pytest.raises(RestartError, match="lost committed rows"):
        commit_event(committer, services)
    assert services.completed_steps == ["event_log"]
