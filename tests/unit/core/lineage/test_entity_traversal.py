import asyncio

import pytest

from thalweg_core.lineage import entity_traversal
from thalweg_core.lineage.entity_traversal import EntityTraversal
from thalweg_core.lineage.lab_transfers import LabRun
from thalweg_core.lineage.time_filter import ALL_TIME

RUN_ID = "0198a3c2-7b1e-7c55-9d0a-3f6b2e8d4a10"


@pytest.fixture
def trace_entity(monkeypatch):
    """Return a function that traces an entity through `(operation, source, target)` steps in time order."""

    def trace_steps(steps, start, direction):
        lab_events = [
            {
                "id": str(sequence),
                "sequence": str(sequence),
                "timestamp": "2026-01-01T00:00:00Z",
                "operation": operation,
                "inputs": {"entity_id": source},
                "outputs": {"entity_id": target},
            }
            for sequence, (operation, source, target) in enumerate(steps)
        ]

        async def load_lab_run(clickhouse, watermark, run_id):
            return LabRun(run_id, {}, lab_events)

        monkeypatch.setattr(entity_traversal, "load_lab_run", load_lab_run)
        traversal = EntityTraversal(None, None, ALL_TIME, 100)
        entity = asyncio.run(traversal.find_entity(RUN_ID, start))
        asyncio.run(traversal.traverse(entity, [direction], 10))
        return {node.name for node in traversal.build_graph().nodes}

    return trace_steps


@pytest.mark.parametrize(
    ("start", "direction", "expected"),
    [
        ("a", "downstream", {"a", "b", "late"}),
        ("early", "upstream", {"early", "b"}),
        ("late", "upstream", {"late", "b", "a"}),
    ],
)
def test_traversal_follows_transfers_in_time_order(trace_entity, start, direction, expected):
    steps = [("move", "b", "early"), ("move", "a", "b"), ("move", "b", "late")]
    assert trace_entity(steps, start, direction) == expected


@pytest.mark.parametrize(
    ("channel", "expected"),
    [("channel:1", {"b"}), (None, {"b"}), ("channel:2", {"b", "c"})],
)
def test_tip_change_ends_flow_through_its_channel(trace_entity, channel, expected):
    steps = [
        ("aspirate", "a", "channel:1"),
        ("dispense", "channel:1", "b"),
        ("drop_tip", channel, None),
        ("dispense", "channel:1", "c"),
    ]
    assert trace_entity(steps, "a", "downstream") == {"a", "channel:1", *expected}
