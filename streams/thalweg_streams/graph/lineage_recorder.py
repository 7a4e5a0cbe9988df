"""Converts the lineage of events to nodes, links, edge sets and observations."""

import os
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from thalweg_schemas import lossless_json
from thalweg_schemas.ids import derive_uint64
from thalweg_schemas.rows.events import EventRow
from thalweg_schemas.rows.graph import EdgeSetRow, Generation, LinkKind, LinkRow, NodeRow
from thalweg_streams.graph.quality import add_quality_results
from thalweg_streams.graph.rows import GraphRows, ObservationKey, RunLineageReferences
from thalweg_streams.transform.lineage_extractor import (
    EventLineage,
    JsonObject,
    create_facet_value,
    derive_dataset_id,
    get_facet,
)

_MAX_CACHE_SIZE = 2_000_000  # in units of about 100 bytes
_CACHED_LINEAGE_SIZE = 5  # in the same units, without its observation keys
# XXH3 is fast but not cryptographic. A random seed keeps producers from predicting its collisions.
_HASH_SEED = int.from_bytes(os.urandom(8))


class _CachedLineage(NamedTuple):
    references: RunLineageReferences
    observation_keys: list[ObservationKey]
    has_quality_assertions: bool  # in a dataset's `facets`, as opposed to its `inputFacets`


class LineageRecorder:
    """Adds each row once. The runs of a job mostly repeat one lineage, which then adds only a time range.

    The caches are a dict and a set that are cleared when full. Every event does a lookup, which takes about
    six times as long in `cachetools.LRUCache`.
    """

    def __init__(self) -> None:
        self._lineage_by_hash: dict[int, _CachedLineage] = {}
        self._added_row_keys: set[int] = set()
        self._cache_size = 0

    def record_event(
        self, rows: GraphRows, event_row: EventRow, time_ns: int, event: JsonObject
    ) -> RunLineageReferences:
        """Add the lineage of the normalized OpenLineage `event` to `rows`. Return what its run refers to."""
        inputs, outputs = event.get("inputs", ()), event.get("outputs", ())
        # Without `inputFacets` and `outputFacets`, which differ from run to run.
        datasets = [
            [(dataset["namespace"], dataset["name"], dataset.get("facets")) for dataset in side]
            for side in (inputs, outputs)
        ]
        lineage_json = lossless_json.encode(
            (rows.generation, event_row.connector, event.get("job") or event["dataset"], datasets)
        )
        lineage_hash = xxh3_128_intdigest(lineage_json, _HASH_SEED)
        if (cached := self._lineage_by_hash.get(lineage_hash)) is None:
            cached = self._lineage_by_hash[lineage_hash] = self._add_lineage(rows, event_row, time_ns, event)

        if (time_range := rows.time_ranges.get(lineage_hash)) is None:
            rows.time_ranges[lineage_hash] = [time_ns, time_ns, cached.observation_keys]
        elif time_ns > time_range[1]:
            time_range[1] = time_ns
        elif time_ns < time_range[0]:
            time_range[0] = time_ns
        if cached.has_quality_assertions:
            for dataset in (*inputs, *outputs) if "job" in event else (event["dataset"],):
                add_quality_results(rows, event_row, time_ns, dataset, dataset.get("facets"))
        for dataset in inputs:
            if input_facets := dataset.get("inputFacets"):
                add_quality_results(rows, event_row, time_ns, dataset, input_facets)
                if metrics := input_facets.get("dataQualityMetrics"):
                    node_id = derive_dataset_id(event_row.connector, dataset)
                    rows.add_facet_version(
                        create_facet_value(node_id, "dataQualityMetrics", metrics), time_ns
                    )
        return cached.references

    def add_link(self, rows: GraphRows, position: int, kind: LinkKind, member_ids: list[int]) -> None:
        """Add a link to `rows`, unless this recorder has added the same link to the generation before."""
        link_id = derive_uint64(kind, *member_ids)
        if self._register_row(rows.generation, link_id):
            rows.links.append(LinkRow(*rows.generation, position, link_id, kind, member_ids))

    def _add_lineage(
        self, rows: GraphRows, event_row: EventRow, time_ns: int, event: JsonObject
    ) -> _CachedLineage:
        if self._cache_size > _MAX_CACHE_SIZE:
            self._lineage_by_hash, self._added_row_keys, self._cache_size = {}, set(), 0
        generation, position = rows.generation, event_row.position
        lineage = EventLineage(event, event_row.connector)

        for (node_id, is_reported), node in lineage.nodes.items():
            if self._register_row(generation, node_id, is_reported):
                folded_names = node.namespace.lower(), node.name.lower()
                rows.nodes.append(NodeRow._make((*generation, position, node_id, *node, *folded_names)))
        for kind, member_ids in lineage.symlinks:
            self.add_link(rows, position, kind, member_ids)
        edge_sets = self._add_edge_sets(rows, position, lineage)
        for facet in lineage.facets:
            if self._register_row(generation, facet.node_id, facet.digest):
                rows.add_facet_version(facet, time_ns)

        observation_keys = [(False, edge_set_id, 0) for _, edge_set_id in edge_sets]
        observation_keys += [(True, facet.node_id, facet.digest) for facet in lineage.facets]
        job_type = get_facet(event.get("job", {}).get("facets"), "jobType")
        is_streaming = job_type.get("processingType", "").upper() == "STREAMING"
        has_quality_assertions = any(facet.name == "dataQualityAssertions" for facet in lineage.facets)
        self._cache_size += _CACHED_LINEAGE_SIZE + len(observation_keys)
        references = RunLineageReferences(lineage.job_id, tuple(edge_sets), is_streaming)
        return _CachedLineage(references, observation_keys, has_quality_assertions)

    def _add_edge_sets(self, rows: GraphRows, position: int, lineage: EventLineage) -> list[tuple[int, int]]:
        """Add the new edge sets of `lineage`, and return `(node_id, edge_set_id)` for all non-empty ones."""
        edge_sets = []
        for edge_set in lineage.edge_sets.values():
            if edge_set.inputs or edge_set.outputs:
                content = (
                    edge_set.node_id,
                    sorted(edge_set.inputs),
                    sorted(edge_set.outputs),
                    edge_set.has_columns,
                )
                column_edges = sorted(edge_set.columns)
                edge_set_id = derive_uint64(lossless_json.encode((content, column_edges)))
                edge_sets.append((edge_set.node_id, edge_set_id))
                if self._register_row(rows.generation, edge_set_id):
                    values = *rows.generation, position, edge_set_id, *content, column_edges
                    rows.edge_sets.append(EdgeSetRow._make(values))
                    rows.column_edge_count += len(column_edges)
        return edge_sets

    def _register_row(self, generation: Generation, *key_parts: int) -> bool:
        """Record the row that `key_parts` identify, and return True if it was not recorded before."""
        key = derive_uint64(*generation, *key_parts)
        if key in self._added_row_keys:
            return False
        self._added_row_keys.add(key)
        self._cache_size += 1
        return True
