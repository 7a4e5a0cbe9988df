"""The details of a dataset."""

import asyncio
from collections.abc import Iterator

from thalweg_core.catalog.facets import build_schema_history, decode_latest_facets
from thalweg_core.catalog.nodes import CanonicalNode
from thalweg_core.catalog.results import CatalogEntry, DatasetWrite, JsonObject, Named, QualityCheck
from thalweg_core.catalog.topology import Topology
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import observations, quality_results, runs
from thalweg_infra.clickhouse.tables.observations import FacetVersion
from thalweg_infra.clickhouse.tables.quality_results import QualityResult
from thalweg_infra.clickhouse.tables.runs import LastWrite
from thalweg_schemas.timestamps import format_ms

_LIFECYCLE_FACET = "lifecycleStateChange"


async def get_dataset_detail(
    clickhouse: ClickHouse, topology: Topology, dataset: CanonicalNode
) -> CatalogEntry:
    """Return the dataset with the schemas, quality results, last write and facets of all its aliases."""
    node_ids = [node.id for node in dataset.members]
    writers = [edge_set for edge_set in dataset.list_writers() if edge_set.owner.kind == "job"]
    job_ids, edge_set_ids = {writer.owner.id for writer in writers}, [writer.id for writer in writers]
    facet_versions, results, last_write = await asyncio.gather(
        observations.list_facet_versions(clickhouse, topology.generation, node_ids),
        quality_results.list_latest_quality_results(clickhouse, topology.generation, node_ids),
        runs.get_last_write(clickhouse, topology.generation, job_ids, edge_set_ids),
    )
    facets = decode_latest_facets(facet_versions)

    entry = CatalogEntry.from_canonical(dataset)
    entry.schema = facets["schema"].get("fields", []) if "schema" in facets else None
    entry.schema_history = build_schema_history(facet_versions)
    entry.quality_results = [_to_quality_check(result) for result in results]
    entry.last_write = _to_dataset_write(last_write, topology) if last_write else None
    entry.dropped = _is_dropped(facets, facet_versions, last_write)
    entry.renamed_to = facets[_LIFECYCLE_FACET].get("renamedTo") if entry.dropped else None
    entry.set_facets(facets)
    return entry


async def list_schema_columns(clickhouse: ClickHouse, topology: Topology, dataset: CanonicalNode) -> set[str]:
    """Return the column names of every schema version. A nested column is named `outer.inner`."""
    node_ids = [node.id for node in dataset.members]
    facet_versions = await observations.list_facet_versions(clickhouse, topology.generation, node_ids)
    return {
        name
        for version in build_schema_history(facet_versions)
        for name in _iter_column_names(version.fields)
    }


def _iter_column_names(fields: list[JsonObject], prefix: str = "") -> Iterator[str]:
    for field in fields:
        yield prefix + field["name"]
        yield from _iter_column_names(field.get("fields", []), f"{prefix}{field['name']}.")


def _is_dropped(facets: JsonObject, facet_versions: list[FacetVersion], last_write: LastWrite | None) -> bool:
    if facets.get(_LIFECYCLE_FACET, {}).get("lifecycleStateChange") != "DROP":
        return False
    dropped_us = next(
        version.last_ns // 1000 for version in facet_versions if version.name == _LIFECYCLE_FACET
    )
    # A writer that started after the drop has recreated the dataset, even if it sent no lifecycle facet.
    return last_write is None or last_write.latest_start_us <= dropped_us


def _to_dataset_write(write: LastWrite, topology: Topology) -> DatasetWrite:
    return DatasetWrite(
        format_ms(write.time_us // 1000), write.run_id, Named.from_node(topology.nodes[write.job])
    )


def _to_quality_check(result: QualityResult) -> QualityCheck:
    return QualityCheck(
        assertion=result.assertion,
        success=result.success,
        name=result.name or None,
        column=result.column or None,
        severity=result.severity or None,
        expected=result.expected or None,
        actual=result.actual or None,
        checked_at=format_ms(result.time_us // 1000),
        run_id=result.run_id or None,
    )
