"""The pending rows of the derived tables."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from thalweg_schemas.rows.graph import (
    EdgeSetRow,
    Generation,
    LinkRow,
    NodeRow,
    ObservationRow,
    QualityRow,
    RunKind,
    encode_int128,
)
from thalweg_streams.transform.lineage_extractor import FacetValue

# (False, edge_set_id, 0) or (True, node_id, facet_digest): the key columns of an ObservationRow.
type ObservationKey = tuple[bool, int, int]


class RunLineageReferences(NamedTuple):
    """What an event's lineage adds to its run."""

    job_id: int | None = None
    edge_sets: tuple[tuple[int, int], ...] = ()  # (node_id, edge_set_id) of each non-empty edge set
    is_streaming: bool = False


class RunEvent(NamedTuple):
    """The parts of an event that change its run's state."""

    run_id: str
    kind: RunKind
    position: int
    time_ns: int
    event_type: str | None
    provider: str
    references: RunLineageReferences
    facets: dict[str, Any] | None


@dataclass
class GraphRows:
    """What consecutive events of one workspace add to `generation`."""

    generation: Generation
    nodes: list[NodeRow] = field(default_factory=list)
    links: list[LinkRow] = field(default_factory=list)
    edge_sets: list[EdgeSetRow] = field(default_factory=list)
    quality_results: list[QualityRow] = field(default_factory=list)
    facet_versions: list[ObservationRow] = field(default_factory=list)
    # By lineage hash: [first_ns, last_ns, list[ObservationKey]].
    time_ranges: dict[int, list[Any]] = field(default_factory=dict)
    run_events: list[RunEvent] = field(default_factory=list)
    column_edge_count: int = 0
    is_replay: bool = False  # an earlier attempt wrote some of the rows, which may include links

    @property
    def changes_topology(self) -> bool:
        """Valid only after the rows are written, because run aggregation adds links and sets `is_replay`."""
        return bool(self.nodes or self.links or self.edge_sets or self.is_replay)

    def add_facet_version(self, facet: FacetValue, time_ns: int) -> None:
        """Add an observation that includes the name and the body of `facet`."""
        time = encode_int128(time_ns)
        self.facet_versions.append(
            ObservationRow(
                *self.generation, True, facet.node_id, facet.digest, time, time, facet.name, facet.body
            )
        )

    def build_observations(self) -> list[ObservationRow]:
        """Return `facet_versions`, and a row without a name and a body for each key in `time_ranges`."""
        observations = self.facet_versions.copy()
        workspace, generation = self.generation
        create_tuple = tuple.__new__  # faster than the constructor of a NamedTuple
        for first_ns, last_ns, keys in self.time_ranges.values():
            first, last = encode_int128(first_ns), encode_int128(last_ns)
            observations += [
                create_tuple(ObservationRow, (workspace, generation, *key, first, last, "", b""))
                for key in keys
            ]
        return observations
