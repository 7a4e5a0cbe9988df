import itertools
import random

import pytest

from thalweg_web.graph_layout import compute_layout


def compute_points(node_count, edges):
    layout = compute_layout(node_count, edges)
    return layout.nodes, layout.bends


def test_long_edge_bends_around_intermediate_nodes():
    nodes, bends = compute_points(4, [(0, 1), (1, 2), (0, 2), (2, 0)])
    assert [column for column, _ in nodes] == [0, 1, 2, 0]
    assert bends[:2] == [[], []] and bends[2] == bends[3]
    ((column, row),) = bends[2]
    assert column == 1 and abs(row - nodes[1][1]) > 0.6


@pytest.mark.parametrize(
    ("node_count", "edge_count"), [(1, 0), (5, 20), (30, 40), (120, 240), (300, 900), (2_000, 20_000)]
)
@pytest.mark.parametrize("is_cyclic", [False, True])
def test_random_graph_has_no_overlap_and_acyclic_edges_point_right(node_count, edge_count, is_cyclic):
    rng = random.Random(node_count)
    edges = [(rng.randrange(node_count), rng.randrange(node_count)) for _ in range(edge_count)]
    if not is_cyclic:
        edges = [(min(edge), max(edge)) for edge in edges if edge[0] != edge[1]]
    nodes, bends = compute_points(node_count, edges)
    assert (len(nodes), len(bends)) == (node_count, len(edges))
    assert all(
        len(edge_bends) in (0, abs(nodes[a][0] - nodes[b][0]) - 1)
        for edge_bends, (a, b) in zip(bends, edges, strict=True)
    )
    assert all(a[0] != b[0] or b[1] - a[1] > 0.99 for a, b in itertools.pairwise(sorted(nodes)))
    assert is_cyclic or all(nodes[source][0] < nodes[target][0] for source, target in edges)


def test_disconnected_components_have_separate_bends():
    nodes, bends = compute_points(7, [(1, 2), (2, 3), (1, 3), (4, 5), (5, 6), (4, 6)])
    assert [column for column, _ in nodes] == [0, 0, 1, 2, 0, 1, 2]
    assert [len(edge_bends) for edge_bends in bends] == [0, 0, 1] * 2


def test_chain_with_many_long_edges_has_bounded_bend_count():
    rng = random.Random(1)
    edges = [
        *itertools.pairwise(range(2_000)),
        *(tuple(sorted(rng.sample(range(2_000), 2))) for _ in range(9_000)),
    ]
    nodes, bends = compute_points(2_000, edges)
    assert [column for column, _ in nodes] == list(range(2_000))
    assert sum(map(len, bends)) < 5_000
