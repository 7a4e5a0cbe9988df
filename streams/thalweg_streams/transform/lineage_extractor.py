"""Extraction of nodes, edges and facets from a valid OpenLineage event, independent of its time and run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from thalweg_schemas import lossless_json
from thalweg_schemas.ids import derive_job_id, derive_uint64
from thalweg_schemas.rows.graph import ALL_COLUMNS, ColumnEdge, LinkKind

JsonObject = dict[str, Any]

DELETED_FACET_BODY = b"null"  # the body of a deleted facet
_EDGE_FACETS = ("columnLineage", "lineage")  # stored as edges instead of facet values
# Column edges are a product of two lists, so they get a budget in proportion to the event's size.
_MAX_EXPANDED_EDGES = 100_000
_EVENT_BYTES_PER_EDGE = 3
_NAME_CHARACTERS_PER_EDGE = 128  # an edge with longer names counts as several
_MIN_EDGE_BUDGET = 256


class Node(NamedTuple):
    kind: Literal["job", "dataset"]
    connector: str
    namespace: str
    name: str
    reported: bool


class FacetValue(NamedTuple):
    node_id: int
    digest: int
    name: str
    body: bytes


@dataclass
class EdgeSet:
    node_id: int
    inputs: set[int] = field(default_factory=set)
    outputs: set[int] = field(default_factory=set)
    has_columns: bool = False
    columns: set[ColumnEdge] = field(default_factory=set)


class _ColumnDependency(NamedTuple):
    """Each of `sources` feeds each of `target_columns`."""

    edge_set: EdgeSet
    sources: list[tuple[int, str, bool]]  # the dataset, its column, and whether the dependency is indirect
    target: int
    target_columns: list[str]

    @property
    def edge_count(self) -> int:
        return len(self.sources) * len(self.target_columns)

    def calculate_cost(self) -> int:
        source_characters = sum(len(column) for _, column, _ in self.sources) * len(self.target_columns)
        target_characters = sum(map(len, self.target_columns)) * len(self.sources)
        return self.edge_count + (source_characters + target_characters) // _NAME_CHARACTERS_PER_EDGE


def get_facet(facets: JsonObject | None, name: str) -> JsonObject:
    """Return the facet `name`, or an empty object if it is absent or has `_deleted` set."""
    facet: JsonObject = (facets or {}).get(name, {})
    return {} if facet.get("_deleted") is True else facet


def compute_facet_digest(name: str, facet: JsonObject) -> int:
    return derive_uint64(name, lossless_json.encode_canonical(facet))


def create_facet_value(node_id: int, name: str, facet: JsonObject) -> FacetValue:
    body = DELETED_FACET_BODY if facet.get("_deleted") is True else lossless_json.encode_canonical(facet)
    return FacetValue(node_id, derive_uint64(name, body), name, body)


def derive_dataset_id(connector: str, dataset: JsonObject) -> int:
    return derive_uint64("dataset", connector, dataset["namespace"], dataset["name"])


class EventLineage:
    """The nodes, symlinks, facet values and edge sets of one normalized event."""

    def __init__(self, event: JsonObject, connector: str) -> None:
        self.nodes: dict[tuple[int, bool], Node] = {}  # by node id and `reported`
        self.symlinks: list[tuple[LinkKind, list[int]]] = []
        self.facets: list[FacetValue] = []
        self.edge_sets: dict[int, EdgeSet] = {}  # by node id
        self.job_id: int | None = None
        self._connector = connector
        self._explicit_dependencies: list[_ColumnDependency] = []
        self._dataset_dependencies: list[_ColumnDependency] = []  # of every column on a filter or a join

        if job := event.get("job"):
            self.job_id = self._add_job(job)
            edge_set = self._get_edge_set(self.job_id)
            self._add_facets(self.job_id, job)
            for dataset in event.get("inputs", ()):
                edge_set.inputs.add(self._add_dataset_with_facets(dataset, writer_id=None))
            for dataset in event.get("outputs", ()):
                edge_set.outputs.add(self._add_dataset_with_facets(dataset, writer_id=self.job_id))
            for entry in get_facet(job.get("facets"), "lineage").get("entries", ()):
                self._add_lineage_entry(edge_set, entry)
        else:
            self._add_dataset_with_facets(event["dataset"], writer_id=None)
        self._add_column_edges(event)

    def _add_column_edges(self, event: JsonObject) -> None:
        """Expand the dependencies. Over the budget, edges lead to ALL_COLUMNS, which hides no impact."""
        explicit, dataset_wide = self._explicit_dependencies, self._dataset_dependencies
        explicit_cost, dataset_cost = (
            sum(dependency.calculate_cost() for dependency in group) for group in (explicit, dataset_wide)
        )
        budget = _MIN_EDGE_BUDGET
        if explicit_cost + dataset_cost > budget:
            budget = max(budget, _measure_lineage_bytes(event) // _EVENT_BYTES_PER_EDGE)
        is_dataset_wide_expanded = (
            explicit_cost + dataset_cost <= budget
            and sum(dependency.edge_count for dependency in dataset_wide) <= _MAX_EXPANDED_EDGES
        )
        for dependencies, is_expanded in (
            (explicit, explicit_cost <= budget),
            (dataset_wide, is_dataset_wide_expanded),
        ):
            for edge_set, sources, target, target_columns in dependencies:
                edge_set.columns.update(
                    ColumnEdge(source, source_column, target, target_column, is_indirect)
                    for source, source_column, is_indirect in sources
                    for target_column in (target_columns if is_expanded else [ALL_COLUMNS])
                )

    def _add_dataset_with_facets(self, dataset: JsonObject, writer_id: int | None) -> int:
        target, facets = self._add_dataset(dataset), dataset.get("facets")
        self._add_facets(target, dataset)
        for link in filter(_has_identifier, get_facet(facets, "symlinks").get("identifiers", ())):
            kind: LinkKind = "table" if link["type"].upper() == "TABLE" else "alias"
            self.symlinks.append((kind, [target, self._add_dataset(link, reported=False)]))

        columns, lineage = get_facet(facets, "columnLineage"), get_facet(facets, "lineage")
        lifecycle = get_facet(facets, "lifecycleStateChange")
        previous = (
            lifecycle.get("previousIdentifier") if lifecycle.get("lifecycleStateChange") == "RENAME" else None
        )
        if not (columns or lineage or previous):
            return target

        # The sources of a dataset that this event's job did not write lead to it directly.
        edge_set = self._get_edge_set(writer_id or target)
        edge_set.outputs.add(target)
        schema_columns = [column["name"] for column in get_facet(facets, "schema").get("fields", ())]
        if columns:
            fields = {name: sources["inputFields"] for name, sources in columns["fields"].items()}
            self._add_sources(edge_set, target, fields, columns.get("dataset", []), schema_columns)
        if lineage:
            self._add_sources(
                edge_set, target, _get_field_sources(lineage), lineage.get("inputs", []), schema_columns
            )
        if previous and _has_identifier(previous) and (source := self._add_dataset(previous)) != target:
            edge_set.inputs.add(source)
            renamed_to = {"namespace": dataset["namespace"], "name": dataset["name"]}
            drop_facet = {"lifecycleStateChange": "DROP", "renamedTo": renamed_to}
            self.facets.append(create_facet_value(source, "lifecycleStateChange", drop_facet))
        return target

    def _add_lineage_entry(self, job_edge_set: EdgeSet, entry: JsonObject) -> None:
        if entry["type"] == "JOB":
            edge_set = self._get_edge_set(self._add_job(entry)) if _has_identifier(entry) else job_edge_set
            self._add_sources(edge_set, None, {}, entry.get("inputs", []), [])
        elif _has_identifier(entry):
            job_edge_set.outputs.add(target := self._add_dataset(entry))
            self._add_sources(job_edge_set, target, _get_field_sources(entry), entry.get("inputs", []), [])

    def _add_sources(
        self,
        edge_set: EdgeSet,
        target: int | None,
        fields: dict[str, list[JsonObject]],
        dataset_sources: list[JsonObject],
        schema_columns: list[str],
    ) -> None:
        """Add the inputs of `target`: `fields` by column, and `dataset_sources` for the whole dataset.

        A dataset source that has a `field`, such as a filter, affects every column of `target`.
        """
        edge_set.has_columns |= bool(fields) or any("field" in source for source in dataset_sources)
        sources = self._collect_source_columns(edge_set, dataset_sources, is_indirect=True)
        if sources and target is not None:
            columns = list(dict.fromkeys([*fields, *schema_columns])) or [ALL_COLUMNS]
            self._dataset_dependencies.append(_ColumnDependency(edge_set, sources, target, columns))
        for column, references in fields.items():
            sources = self._collect_source_columns(edge_set, references, is_indirect=False)
            if sources and target is not None:
                self._explicit_dependencies.append(_ColumnDependency(edge_set, sources, target, [column]))

    def _collect_source_columns(
        self, edge_set: EdgeSet, references: list[JsonObject], *, is_indirect: bool
    ) -> list[tuple[int, str, bool]]:
        """Add the nodes in `references` to the inputs of `edge_set`, and return their columns."""
        return [
            (
                source_id,
                source["field"],
                is_indirect or {step["type"] for step in source.get("transformations", ())} == {"INDIRECT"},
            )
            for source, source_id in self._add_input_nodes(edge_set, references)
            if "field" in source
        ]

    def _add_input_nodes(
        self, edge_set: EdgeSet, sources: list[JsonObject]
    ) -> Iterator[tuple[JsonObject, int]]:
        """Add `sources` to the inputs of `edge_set`, yielding each dataset among them with its node id."""
        for source in sources:
            if source.get("type") != "JOB":
                if _has_identifier(source):
                    edge_set.inputs.add(source_id := self._add_dataset(source))
                    yield source, source_id
                continue
            job_id = self._add_job(source) if _has_identifier(source) else self.job_id
            if job_id and job_id != edge_set.node_id:
                edge_set.inputs.add(job_id)
                self._get_edge_set(job_id).outputs.add(edge_set.node_id)

    def _add_facets(self, node_id: int, entity: JsonObject) -> None:
        facets = entity.get("facets", {}).items()
        self.facets += [
            create_facet_value(node_id, name, facet) for name, facet in facets if name not in _EDGE_FACETS
        ]

    def _get_edge_set(self, node_id: int) -> EdgeSet:
        return self.edge_sets.setdefault(node_id, EdgeSet(node_id))

    def _add_job(self, job: JsonObject) -> int:
        node_id = derive_job_id(job["namespace"], job["name"])
        self.nodes[node_id, True] = Node("job", "", job["namespace"], job["name"], True)
        return node_id

    def _add_dataset(self, dataset: JsonObject, *, reported: bool = True) -> int:
        node_id = derive_dataset_id(self._connector, dataset)
        self.nodes[node_id, reported] = Node(
            "dataset", self._connector, dataset["namespace"], dataset["name"], reported
        )
        return node_id


def _measure_lineage_bytes(event: JsonObject) -> int:
    """Return the JSON size of the fields that define the lineage, so equal lineage gets an equal budget."""
    datasets = [*event.get("inputs", ()), *event.get("outputs", ())]
    dataset_members = [(dataset["namespace"], dataset["name"], dataset.get("facets")) for dataset in datasets]
    return len(lossless_json.encode((event.get("job") or event["dataset"], dataset_members)))


def _has_identifier(reference: JsonObject) -> bool:
    return bool(reference.get("namespace") and reference.get("name"))


def _get_field_sources(lineage: JsonObject) -> dict[str, list[JsonObject]]:
    return {name: sources["inputs"] for name, sources in lineage.get("fields", {}).items()}
