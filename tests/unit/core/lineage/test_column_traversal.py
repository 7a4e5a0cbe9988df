import asyncio

import pytest

from thalweg_core.lineage import column_traversal
from thalweg_core.lineage.column_traversal import ColumnTraversal
from thalweg_core.lineage.time_filter import ALL_TIME


@pytest.fixture
def add_column_job(builder, monkeypatch):
    """Return a function that adds a job with one column edge, each end given as `dataset.column`."""
    column_edges = {}

    async def get_column_edges(clickhouse, generation, positions):
        return column_edges

    def add_job(job, source, target, is_indirect=False):
        (input_name, input_column), (output_name, output_column) = source.split("."), target.split(".")
        edge_set_id = builder.add_edge_set(job, [input_name], [output_name], has_columns=True)
        input_id, output_id = builder.add_node(input_name), builder.add_node(output_name)
        column_edges[edge_set_id] = [(input_id, input_column, output_id, output_column, is_indirect)]

    monkeypatch.setattr(column_traversal, "get_column_edges", get_column_edges)
    return add_job


def trace_column(builder, dataset, column):
    traversal = ColumnTraversal(None, builder.topology, ALL_TIME, 100)
    asyncio.run(traversal.traverse((builder.get_dataset(dataset), column), ["downstream"], 10))
    return asyncio.run(traversal.build_graph())


def get_edges(graph):
    names = {node.id: f"{node.name}.{node.column}" for node in graph.nodes}
    return [(names[edge.source], names[edge.target], edge.indirect) for edge in graph.edges]


def test_traversal_follows_only_matching_column(builder, add_column_job):
    add_column_job("J", "a.x", "b.y")
    add_column_job("K", "b.other", "c.z")
    assert get_edges(trace_column(builder, "a", "x")) == [("a.x", "b.y", False)]


def test_wildcard_column_continues_through_every_column(builder, add_column_job):
    add_column_job("J", "a.x", "b.*", is_indirect=True)
    add_column_job("K", "b.y", "c.z")
    assert get_edges(trace_column(builder, "a", "x")) == [("a.x", "b.*", True), ("b.*", "c.z", False)]


def test_job_without_column_lineage_is_reported_as_unknown(builder, add_column_job):
    add_column_job("J", "a.x", "b.y")
    builder.add_edge_set("K", ["b"], ["c"])
    assert [job.name for job in trace_column(builder, "a", "x").unknown] == ["K"]
