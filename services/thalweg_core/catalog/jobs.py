"""The details of a job."""

import asyncio

from thalweg_core.catalog.facets import decode_latest_facets
from thalweg_core.catalog.nodes import CanonicalNode
from thalweg_core.catalog.results import CatalogEntry, Run, to_dataset_nodes
from thalweg_core.catalog.topology import Topology
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import observations, runs

_MAX_DATASETS = 1_000


async def get_job_detail(clickhouse: ClickHouse, topology: Topology, job: CanonicalNode) -> CatalogEntry:
    """Return the job with its latest run, its facets, and up to `_MAX_DATASETS` inputs and outputs."""
    (node,) = job.members
    facet_versions, latest_runs = await asyncio.gather(
        observations.list_facet_versions(clickhouse, topology.generation, [node.id]),
        runs.list_runs(clickhouse, runs.RunFilter(*topology.generation, job=node.id), None, 1),
    )
    inputs = to_dataset_nodes(dataset for edge_set in node.owned_edge_sets for dataset in edge_set.inputs)
    outputs = to_dataset_nodes(dataset for edge_set in node.owned_edge_sets for dataset in edge_set.outputs)

    entry = CatalogEntry.from_canonical(job)
    entry.latest_run = Run.from_summary(latest_runs[0], topology) if latest_runs else None
    entry.inputs = inputs[:_MAX_DATASETS]
    entry.outputs = outputs[:_MAX_DATASETS]
    entry.truncated = max(len(inputs), len(outputs)) > _MAX_DATASETS
    entry.set_facets(decode_latest_facets(facet_versions))
    return entry
