"""The results of lineage queries. Class names are the schema names in the OpenAPI document."""

from msgspec import UNSET, Struct, UnsetType

from thalweg_core.catalog.results import Named, Node


class Edge(Struct, rename="camel", gc=False):
    """An edge between the nodes with the ids `source` and `target`.

    Edges of datasets, jobs and columns have `firstSeenAt` and `lastSeenAt`. Edges of columns also have `job`
    and `indirect`. Edges of lab entities have `eventId`, `sequence`, `runId`, `operation` and `timestamp`.
    """

    source: str
    target: str
    job: Named | UnsetType | None = UNSET
    indirect: bool | UnsetType = UNSET
    first_seen_at: str | UnsetType = UNSET
    last_seen_at: str | UnsetType = UNSET
    event_id: str | UnsetType = UNSET
    sequence: str | UnsetType = UNSET
    run_id: str | UnsetType = UNSET
    operation: str | UnsetType = UNSET
    timestamp: str | UnsetType = UNSET


class Graph(Struct, gc=False):
    """A lineage graph. `truncated` is true if `limit` excluded a node or an edge.

    A column graph also has `unknown`: the adjacent jobs that report no column lineage.
    """

    nodes: list[Node]
    edges: list[Edge]
    truncated: bool
    unknown: list[Node] | UnsetType = UNSET
