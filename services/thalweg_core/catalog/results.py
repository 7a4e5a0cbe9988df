"""The results of catalog and run queries. Class names are the schema names in the OpenAPI document."""

from collections.abc import Iterable
from typing import Any, Literal, Self, cast

from msgspec import UNSET, Struct, UnsetType

from thalweg_core.catalog.nodes import CanonicalNode, NodeKind, RawNode
from thalweg_core.catalog.topology import Topology
from thalweg_core.pagination import Pagination
from thalweg_infra.clickhouse.tables.runs import RunSummary
from thalweg_schemas.rows.graph import RunStatus
from thalweg_schemas.timestamps import format_us

JsonObject = dict[str, Any]
PublicRunKind = Literal["openlineage", "lab"]  # static lineage is stored like a run, but never listed


class Named(Struct, gc=False):
    """The namespace and the name of a job, a dataset or a lab entity."""

    namespace: str
    name: str

    @classmethod
    def from_node(cls, node: RawNode) -> Self:
        return cls(node.namespace, node.name)


class LatestRun(Struct, rename="camel", gc=False):
    """A job's latest run at the time of the query, and the state that it had then."""

    run_id: str
    state: RunStatus


class Node(Struct, rename="camel", gc=False):
    """A node of a lineage graph.

    `connectorId` is present in a private namespace, `column` for a column, `aliases` for an entity with a
    barcode, and `latestRun` for a job if the query has `runs=true`.
    """

    id: str
    kind: Literal["dataset", "job", "column", "entity"]
    namespace: str
    name: str
    connector_id: str | UnsetType = UNSET
    column: str | UnsetType = UNSET
    aliases: list[Named] | UnsetType = UNSET
    latest_run: LatestRun | UnsetType = UNSET

    @classmethod
    def from_canonical(cls, node: CanonicalNode) -> Self:
        namespace, name, connector = node.key
        return cls(node.id, node.kind, namespace, name, connector or UNSET)


def to_dataset_nodes(nodes: Iterable[RawNode]) -> list[Node]:
    """Return the distinct datasets among `nodes`, sorted by canonical key."""
    datasets = {node.canonical for node in nodes if node.kind == "dataset"}
    return [Node.from_canonical(dataset) for dataset in sorted(datasets, key=lambda dataset: dataset.key)]


class Run(Struct, rename="camel", gc=False):
    run_id: str
    kind: PublicRunKind
    state: RunStatus
    started_at: str | None
    ended_at: str | None
    last_event_at: str | None
    event_count: int
    job: Named | None
    parent_run_id: str | None
    provider_keys: list[str]
    error_message: str | None

    @classmethod
    def from_summary(cls, summary: RunSummary, topology: Topology) -> Self:
        job = topology.nodes.get(summary.job)
        return cls(
            run_id=summary.run_id,
            kind=cast(PublicRunKind, summary.kind),
            state=summary.status,
            started_at=format_us(summary.started_us),
            ended_at=format_us(summary.ended_us),
            last_event_at=format_us(summary.last_us) if summary.event_count else None,
            event_count=summary.event_count,
            job=Named.from_node(job) if job else None,
            parent_run_id=summary.parent or None,
            provider_keys=summary.providers,
            error_message=summary.error or None,
        )


class Parent(Struct, rename="camel", gc=False):
    run_id: str
    job: Named | None


class RunDetail(Run):
    parent: Parent | None
    children: list[Run]
    child_count: int
    inputs: list[Node]
    outputs: list[Node]
    error: JsonObject | None
    facets: JsonObject


class RunPage(Struct, gc=False):
    data: list[Run]
    pagination: Pagination


class SchemaVersion(Struct, rename="camel", gc=False):
    fields: list[JsonObject]
    first_seen_at: str
    last_seen_at: str


class QualityCheck(Struct, rename="camel", gc=False):
    """The latest result of one data quality assertion."""

    assertion: str
    success: bool
    name: str | None
    column: str | None
    severity: str | None
    expected: str | None
    actual: str | None
    checked_at: str
    run_id: str | None


class DatasetWrite(Struct, rename="camel", gc=False):
    at: str
    run_id: str
    job: Named


class CatalogEntry(Struct, rename="camel", gc=False):
    """A job or a dataset.

    `connectorId` is present in a private namespace, and `aliases` for a dataset. The other optional fields
    are present only if the query has `name`.
    """

    id: str
    kind: NodeKind
    namespace: str
    name: str
    connector_id: str | UnsetType = UNSET
    aliases: list[Named] | UnsetType = UNSET
    # Details of a job
    latest_run: Run | UnsetType | None = UNSET
    inputs: list[Node] | UnsetType = UNSET
    outputs: list[Node] | UnsetType = UNSET
    truncated: bool | UnsetType = UNSET
    # Details of a dataset
    schema: list[JsonObject] | UnsetType | None = UNSET
    schema_history: list[SchemaVersion] | UnsetType = UNSET
    quality_results: list[QualityCheck] | UnsetType = UNSET
    last_write: DatasetWrite | UnsetType | None = UNSET
    dropped: bool | UnsetType = UNSET
    renamed_to: JsonObject | UnsetType | None = UNSET
    # Details of both
    description: str | UnsetType | None = UNSET
    owners: list[JsonObject] | UnsetType = UNSET
    tags: list[JsonObject] | UnsetType = UNSET
    facets: JsonObject | UnsetType = UNSET

    @classmethod
    def from_canonical(cls, node: CanonicalNode) -> Self:
        """Return the entry without details."""
        namespace, name, connector = node.key
        aliases = [Named(*alias) for alias in node.list_aliases()] if node.kind == "dataset" else UNSET
        return cls(node.id, node.kind, namespace, name, connector or UNSET, aliases)

    def set_facets(self, facets: JsonObject) -> None:
        """Set `facets` and the details that jobs and datasets both derive from them."""
        self.description = facets.get("documentation", {}).get("description")
        self.owners = facets.get("ownership", {}).get("owners", [])
        self.tags = facets.get("tags", {}).get("tags", [])
        self.facets = facets


class CatalogPage(Struct, gc=False):
    data: list[CatalogEntry]
    pagination: Pagination


class Namespace(Struct, rename="camel", gc=False):
    name: str
    job_count: int
    dataset_count: int


class NamespacePage(Struct, gc=False):
    data: list[Namespace]
    pagination: Pagination
