"""`thalweg trace`."""

import json
from typing import Any

import click

from thalweg_cli import graph_formats
from thalweg_cli.api_client import ApiClient, with_api_client
from thalweg_cli.options import create_option


@click.command("trace")
@click.argument("namespace", required=False)
@click.argument("name", required=False)
@create_option("--kind", type=click.Choice(["dataset", "job", "column", "entity"]), help="[default: dataset]")
@create_option("--column", help="Trace one column of the dataset.")
@create_option("--run", "run_id", metavar="RUN_ID", help="Show one run, instead of a NAMESPACE and a NAME.")
@create_option(
    "--direction", type=click.Choice(["upstream", "downstream", "both"]), default="both", show_default=True
)
@create_option(
    "--depth", type=int, default=3, show_default=True, help="Maximum hops. A hop is a job or a lab event."
)
@create_option("--at", metavar="TIME", help="The graph as of this time.")
@create_option("--from", "since", metavar="TIME", help="Only the runs that were active from this time.")
@create_option("--to", "until", metavar="TIME", help="Only the runs that were active until this time.")
@create_option("--limit", type=int, help="Maximum number of nodes.  [default: 2000]")
@create_option("--connector", help="The connector to which NAMESPACE is private.")
@create_option(
    "--format",
    "output_format",
    type=click.Choice(["tree", "mermaid", "dot", "json"]),
    default="tree",
    show_default=True,
)
@with_api_client
def trace_lineage(api: ApiClient, output_format: str, **arguments: Any) -> None:
    """Print the lineage of a dataset, a job, a column, a lab entity or a run."""
    if arguments["run_id"] is None:
        if arguments["name"] is None:
            raise click.UsageError("Pass a NAMESPACE and a NAME, or --run.")
        arguments["kind"] = arguments["kind"] or ("dataset" if arguments["column"] is None else "column")
    parameter_names = {"run_id": "runId", "since": "from", "until": "to", "connector": "connector_id"}
    query = {parameter_names.get(name, name): value for name, value in arguments.items()}

    if output_format != "tree":
        graphs = [api.get("/v1/lineage/graph", **query)]
        format_graph = (
            graph_formats.format_mermaid if output_format == "mermaid" else graph_formats.format_dot
        )
        click.echo(json.dumps(graphs[0]) if output_format == "json" else format_graph(graphs[0]))
    elif arguments["run_id"] is not None:
        graphs = [api.get("/v1/lineage/graph", **query)]
        click.echo(graph_formats.format_forest(graphs[0]))
    else:
        # One query per direction: in a single graph, a cycle would mix upstream and downstream nodes.
        directions = (
            ["upstream", "downstream"] if arguments["direction"] == "both" else [arguments["direction"]]
        )
        graphs = [
            api.get("/v1/lineage/graph", **query | {"direction": direction}) for direction in directions
        ]
        click.echo(
            "\n\n".join(
                graph_formats.format_tree(graph, direction)
                for graph, direction in zip(graphs, directions, strict=True)
            )
        )
    if any(graph["truncated"] for graph in graphs):
        click.echo("The graph was truncated: increase --limit, or reduce --depth.", err=True)
