"""Text formats of a lineage graph. Each escapes names, so that no character in a name becomes syntax."""

from typing import Any

from thalweg_infra.logging_config import escape_unprintable

JsonObject = dict[str, Any]


def format_tree(graph: JsonObject, direction: str) -> str:
    """Return the tree in `direction` from the first node of `graph`, which is the queried one."""
    lines = [f"{direction.capitalize()} of {_format_branches(graph, direction, [graph['nodes'][0]['id']])}"]
    if jobs_without_lineage := graph.get("unknown"):
        lines += [
            "These jobs report no column lineage:",
            *(f"  {_format_node_label(job)}" for job in jobs_without_lineage),
        ]
    return "\n".join(lines)


def format_forest(graph: JsonObject) -> str:
    """Return a downstream tree for each source node, then for nodes that only cycles reach."""
    target_ids = {edge["target"] for edge in graph["edges"]}
    return _format_branches(
        graph, "downstream", sorted((node["id"] for node in graph["nodes"]), key=target_ids.__contains__)
    )


def format_mermaid(graph: JsonObject) -> str:
    def quote_text(text: str) -> str:
        return (
            '"'
            + "".join(
                character if character.isalnum() or character in " ._/-" else f"#{ord(character)};"
                for character in text
            )
            + '"'
        )

    index_by_id = {node["id"]: index for index, node in enumerate(graph["nodes"])}
    lines = ["flowchart LR"]
    for node in graph["nodes"]:
        opening, closing = ("([", "])") if node["kind"] == "job" else ("[", "]")
        lines.append(f"  n{index_by_id[node['id']]}{opening}{quote_text(_format_node_label(node))}{closing}")
    for edge in graph["edges"]:
        edge_label = f"|{quote_text(_format_edge_label(edge))}|" if _format_edge_label(edge) else ""
        lines.append(f"  n{index_by_id[edge['source']]} -->{edge_label} n{index_by_id[edge['target']]}")
    return "\n".join(lines)


def format_dot(graph: JsonObject) -> str:
    def quote_text(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'

    lines = ["digraph lineage {", "  rankdir=LR;"]
    for node in graph["nodes"]:
        shape = "ellipse" if node["kind"] == "job" else "box"
        lines.append(
            f"  {quote_text(node['id'])} [label={quote_text(_format_node_label(node))}, shape={shape}];"
        )
    for edge in graph["edges"]:
        edge_label = f" [label={quote_text(_format_edge_label(edge))}]" if _format_edge_label(edge) else ""
        lines.append(f"  {quote_text(edge['source'])} -> {quote_text(edge['target'])}{edge_label};")
    return "\n".join([*lines, "}"])


def _format_branches(graph: JsonObject, direction: str, root_ids: list[str]) -> str:
    """Traverse depth-first from each of `root_ids`. A node is expanded only at its first occurrence."""
    from_field, to_field = ("source", "target") if direction == "downstream" else ("target", "source")
    nodes = {node["id"]: node for node in graph["nodes"]}
    edges_by_node_id: dict[str, list[JsonObject]] = {}
    for edge in graph["edges"]:
        edges_by_node_id.setdefault(edge[from_field], []).append(edge)

    lines: list[str] = []
    visited_ids: set[str] = set()
    for root_id in root_ids:
        stack = [] if root_id in visited_ids else [(root_id, "", "", "")]
        while stack:
            node_id, prefix, indent, edge_label = stack.pop()
            edges, is_visited = edges_by_node_id.get(node_id, []), node_id in visited_ids
            annotations = [
                annotation
                for annotation in (edge_label, "see above" if is_visited and edges else "")
                if annotation
            ]
            lines.append(
                prefix
                + _format_node_label(nodes[node_id])
                + (f"  ({'; '.join(annotations)})" if annotations else "")
            )
            visited_ids.add(node_id)
            for index, edge in enumerate(reversed([] if is_visited else edges)):
                connector, child_indent = ("└─ ", "   ") if index == 0 else ("├─ ", "│  ")
                stack.append(
                    (edge[to_field], indent + connector, indent + child_indent, _format_edge_label(edge))
                )
    return "\n".join(lines)


def _format_node_label(node: JsonObject) -> str:
    text = f"{node['name']}.{node['column']}" if "column" in node else node["name"]
    return escape_unprintable(f"{'job ' if node['kind'] == 'job' else ''}{text} [{node['namespace']}]")


def _format_edge_label(edge: JsonObject) -> str:
    if "operation" in edge:
        return escape_unprintable(f"{edge['operation']} at {edge['timestamp']} in run {edge['runId']}")
    parts = [
        "indirectly" if edge.get("indirect") else "",
        f"by {edge['job']['name']}" if edge.get("job") else "",
    ]
    return escape_unprintable(" ".join(part for part in parts if part))
