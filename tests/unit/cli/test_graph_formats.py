from thalweg_cli.graph_formats import format_dot, format_forest, format_mermaid, format_tree


def make_node(name, kind="dataset", **fields):
    return {"id": name, "kind": kind, "namespace": "db", "name": name, **fields}


def make_edge(source, target, **fields):
    return {"source": source, "target": target, **fields}


def make_graph(node_names, edge_pairs):
    return {"nodes": [*map(make_node, node_names)], "edges": [make_edge(*pair) for pair in edge_pairs]}


def test_tree_expands_shared_node_once():
    assert format_tree(make_graph("abcde", ["ab", "ac", "bd", "cd", "de"]), "downstream").splitlines() == [
        "Downstream of a [db]",
        "├─ b [db]",
        "│  └─ d [db]",
        "│     └─ e [db]",
        "└─ c [db]",
        "   └─ d [db]  (see above)",
    ]


def test_upstream_column_tree_shows_edge_labels_and_jobs_without_lineage():
    graph = {
        "nodes": [make_node("b", column="total"), make_node("a", column="amount")],
        "edges": [make_edge("a", "b", indirect=True, job={"name": "load"})],
        "unknown": [make_node("export", "job")],
    }
    assert format_tree(graph, "upstream").splitlines() == [
        "Upstream of b.total [db]",
        "└─ a.amount [db]  (indirectly by load)",
        "These jobs report no column lineage:",
        "  job export [db]",
    ]


def test_forest_lists_sources_before_cycles():
    assert format_forest(make_graph("xyba", ["xy", "yx", "ab"])).splitlines() == [
        "a [db]",
        "└─ b [db]",
        "x [db]",
        "└─ y [db]",
        "   └─ x [db]  (see above)",
    ]


def test_tree_escapes_control_characters():
    assert format_tree(make_graph(["a\n\x1b[2J"], []), "upstream").isprintable()


def test_mermaid_escapes_names_as_entity_codes():
    graph = {
        "nodes": [make_node('a"]'), make_node("load", "job")],
        "edges": [make_edge('a"]', "load", operation="mix", timestamp="noon", runId="1")],
    }
    assert format_mermaid(graph).splitlines() == [
        "flowchart LR",
        '  n0["a#34;#93; #91;db#93;"]',
        '  n1(["job load #91;db#93;"])',
        '  n0 -->|"mix at noon in run 1"| n1',
    ]


def test_dot_escapes_quotes_and_ampersands():
    graph = {"nodes": [make_node('a"&'), make_node("load", "job")], "edges": [make_edge('a"&', "load")]}
    assert format_dot(graph).splitlines() == [
        "digraph lineage {",
        "  rankdir=LR;",
        r'  "a\"&amp;" [label="a\"&amp; [db]", shape=box];',
        '  "load" [label="job load [db]", shape=ellipse];',
        r'  "a\"&amp;" -> "load";',
        "}",
    ]
