"""Left-to-right layered graph layout. fast-sugiyama assigns the columns and orders the nodes in them."""

import itertools

import fast_sugiyama
import msgspec

Edge = tuple[int, int]  # source and target node index
Point = tuple[int, float]  # column and row

_MAX_BENDS = 4_000  # the library's run time grows with the number of columns that edges cross
_MAX_OPTIMIZED_EDGES = 250
_BEND_HEIGHT_ROWS = 0.3
_COMPONENT_GAP_ROWS = 1.5
_HEIGHT_SLACK_FACTOR = 1.3


class Layout(msgspec.Struct):
    nodes: list[Point]  # by node index
    bends: list[list[Point]]  # by edge index, each ordered from source to target


def compute_layout(node_count: int, edges: list[Edge]) -> Layout:
    """Position the nodes 0 to `node_count` - 1. `edges` may contain cycles, loops and duplicates."""
    acyclic_edges = _drop_long_edges(_remove_cycles(node_count, edges))
    should_optimize = len(acyclic_edges) <= _MAX_OPTIMIZED_EDGES
    # The library numbers bends from the count of connected nodes upward, so vertex ids must be dense.
    connected_nodes = sorted({node for edge in acyclic_edges for node in edge})
    vertex_by_node = {node: vertex for vertex, node in enumerate(connected_nodes)}
    first_bend = len(connected_nodes)
    components = fast_sugiyama.from_edges(
        [(vertex_by_node[source], vertex_by_node[target]) for source, target in acyclic_edges],
        vertex_spacing=1,
        dummy_vertices=True,
        dummy_size=_BEND_HEIGHT_ROWS,
        ranking_type="minimize" if should_optimize else "up",
        transpose=should_optimize,
    )
    nodes: dict[int, Point] = {}
    bends: dict[Edge, list[Point]] = {}
    top_row = 0.0
    for positions, _, _, segments in components:
        points = {int(vertex): (round(-y), x) for vertex, (x, y) in positions}
        points = _compact_rows(points, first_bend, top_row)
        nodes |= {connected_nodes[vertex]: point for vertex, point in points.items() if vertex < first_bend}
        vertex_pairs = [(int(source), int(target)) for source, target in segments or ()]
        for (source, target), edge_bends in _collect_bends(vertex_pairs, points, first_bend).items():
            bends[connected_nodes[source], connected_nodes[target]] = edge_bends
        top_row = max(row for _, row in points.values()) + _COMPONENT_GAP_ROWS
    isolated_rows = itertools.count()
    return Layout(
        [nodes.get(node) or (0, top_row + next(isolated_rows)) for node in range(node_count)],
        [bends.get((source, target)) or bends.get((target, source), [])[::-1] for source, target in edges],
    )


def _remove_cycles(node_count: int, edges: list[Edge]) -> list[Edge]:
    """Return the distinct edges in topological order, with back edges reversed and loops removed."""
    successors: list[list[int]] = [[] for _ in range(node_count)]
    for source, target in edges:
        successors[source].append(target)
    targets = {target for _, target in edges}
    visited: set[int] = set()
    postorder: list[int] = []
    for root in sorted(range(node_count), key=targets.__contains__):
        stack = [] if root in visited else [(root, iter(successors[root]))]
        visited.add(root)
        while stack:
            if (node := next((node for node in stack[-1][1] if node not in visited), None)) is None:
                postorder.append(stack.pop()[0])
            else:
                visited.add(node)
                stack.append((node, iter(successors[node])))
    rank = {node: index for index, node in enumerate(reversed(postorder))}
    forward_edges = {
        (source, target) if rank[source] < rank[target] else (target, source)
        for source, target in edges
        if source != target
    }
    return sorted(forward_edges, key=lambda edge: (rank[edge[0]], rank[edge[1]]))


def _drop_long_edges(sorted_edges: list[Edge]) -> list[Edge]:
    """Drop edges, longest first, until the others have at most _MAX_BENDS bends. No node changes column."""
    columns: dict[int, int] = {}
    for source, target in sorted_edges:
        columns[target] = max(columns.get(target, 0), columns.setdefault(source, 0) + 1)
    spans = sorted((columns[target] - columns[source] - 1, source, target) for source, target in sorted_edges)
    totals = itertools.accumulate(bend_count for bend_count, _, _ in spans)
    return [span[1:] for span, total in zip(spans, totals, strict=True) if total <= _MAX_BENDS]


def _collect_bends(
    segments: list[Edge], points: dict[int, Point], first_bend: int
) -> dict[Edge, list[Point]]:
    """Join `segments` into edges, and return the bends of each. Vertices from `first_bend` up are bends."""
    next_vertex = dict(segments)
    bends: dict[Edge, list[Point]] = {}
    for source, vertex in segments:
        if source < first_bend:
            edge_bends = []
            while vertex >= first_bend:
                edge_bends.append(points[vertex])
                vertex = next_vertex[vertex]
            bends[source, vertex] = edge_bends
    return bends


def _compact_rows(points: dict[int, Point], first_bend: int, top_row: float) -> dict[int, Point]:
    """Scale the rows down without overlaps, and move the component to column 0 and `top_row`.

    To keep edges straight, the library can spread a graph over several times its minimum height.
    """
    first_column = min(column for column, _ in points.values())
    columns: dict[int, list[int]] = {}
    for vertex in sorted(points, key=points.__getitem__):
        columns.setdefault(points[vertex][0] - first_column, []).append(vertex)
    heights = {vertex: 1 if vertex < first_bend else _BEND_HEIGHT_ROWS for vertex in points}
    min_height = max(sum(heights[vertex] for vertex in vertices) for vertices in columns.values())
    rows = [row for _, row in points.values()]
    scale = min(min_height * _HEIGHT_SLACK_FACTOR / (max(rows) - min(rows) or 1), 0.5)

    compacted: dict[int, Point] = {}
    for column, vertices in columns.items():
        gaps = [(heights[above] + heights[below]) / 2 for above, below in itertools.pairwise(vertices)]
        rows = _resolve_overlaps([points[vertex][1] * scale for vertex in vertices], gaps)
        compacted |= {vertex: (column, row) for vertex, row in zip(vertices, rows, strict=True)}
    min_row = min(row for _, row in compacted.values())
    return {
        vertex: (column, round(row - min_row + top_row, 3)) for vertex, (column, row) in compacted.items()
    }


def _resolve_overlaps(rows: list[float], min_gaps: list[float]) -> list[float]:
    """Separate adjacent `rows` by `min_gaps`: return the mean of a downward and an upward pass."""
    shifted_down, shifted_up = rows.copy(), rows.copy()
    for index, gap in enumerate(min_gaps):
        shifted_down[index + 1] = max(shifted_down[index + 1], shifted_down[index] + gap)
    for index, gap in reversed(list(enumerate(min_gaps))):
        shifted_up[index] = min(shifted_up[index], shifted_up[index + 1] - gap)
    return [(lower + upper) / 2 for lower, upper in zip(shifted_down, shifted_up, strict=True)]
