import asyncio

import pytest

from thalweg_core.lineage.dataset_traversal import DatasetTraversal
from thalweg_core.lineage.time_filter import ALL_TIME


def trace_dataset(builder, name, direction="downstream", depth=10, max_nodes=100):
    traversal = DatasetTraversal(None, builder.topology, ALL_TIME, max_nodes)
    asyncio.run(traversal.traverse(builder.get_dataset(name), [direction], depth))
    return asyncio.run(traversal.build_graph())


def format_edges(graph):
    """Datasets have lower-case names, and jobs upper-case ones."""
    names = {node.id: node.name for node in graph.nodes}
    return " ".join(names[edge.source] + names[edge.target] for edge in graph.edges)


@pytest.mark.parametrize(
    ("start", "direction", "depth", "expected"),
    [
        ("a", "downstream", 0, ""),
        ("a", "downstream", 1, "aJ Jb"),
        ("a", "downstream", 2, "aJ Jb bK Kc"),
        ("c", "upstream", 1, "Kc bK"),
        ("a", "upstream", 2, ""),
    ],
)
def test_depth_limits_number_of_jobs(builder, start, direction, depth, expected):
    builder.add_edge_set("J", ["a"], ["b"])
    builder.add_edge_set("K", ["b"], ["c"])
    assert format_edges(trace_dataset(builder, start, direction, depth)) == expected


def test_cycle_gives_each_edge_once(builder):
    builder.add_edge_set("J", ["a"], ["b"])
    builder.add_edge_set("K", ["b"], ["a"])
    assert format_edges(trace_dataset(builder, "a", depth=1_000)) == "aJ Jb bK Ka"


def test_job_connects_only_datasets_of_same_run(builder):
    start_event, complete_event = builder.add_edge_set("J", ["a"]), builder.add_edge_set("J", outputs=["b"])
    builder.link("together", start_event, complete_event)
    builder.add_edge_set("J", ["x"], ["y"])
    assert format_edges(trace_dataset(builder, "a")) == "aJ Jb"


@pytest.mark.parametrize("outputs", ["bcd", "dcb"])
def test_truncation_is_independent_of_event_order(builder, outputs):
    for output in outputs:
        builder.add_edge_set("J", ["a"], [output])
    graph = trace_dataset(builder, "a", max_nodes=4)
    assert (format_edges(graph), graph.truncated) == ("aJ Jb Jc", True)


def test_edge_span_includes_edge_sets_that_were_not_traversed(builder):
    builder.add_edge_set("J", ["a"], ["b"])
    builder.add_edge_set("J", ["x"], ["b"])
    edge = trace_dataset(builder, "a").edges[-1]
    assert (edge.first_seen_at, edge.last_seen_at) == ("1970-01-01T00:00:01.000Z", "1970-01-01T00:00:02.000Z")
