"""Extraction of data quality results from dataset facets."""

from thalweg_schemas.ids import derive_uint64
from thalweg_schemas.rows.events import EventRow
from thalweg_schemas.rows.graph import QualityRow
from thalweg_streams.graph.rows import GraphRows
from thalweg_streams.transform.lineage_extractor import JsonObject, derive_dataset_id, get_facet

_OPTIONAL_FIELDS = ("name", "column", "severity", "expected", "actual")


def add_quality_results(
    rows: GraphRows, event_row: EventRow, time_ns: int, dataset: JsonObject, facets: JsonObject | None
) -> None:
    """Add a row to `rows` for each assertion in the `dataQualityAssertions` facet of `facets`."""
    if not (assertions := get_facet(facets, "dataQualityAssertions").get("assertions")):
        return
    node_id = derive_dataset_id(
        event_row.connector, dataset
    )  # outside the loop: it hashes a name of any length
    for assertion in assertions:
        name, column, *details = (assertion.get(field, "") for field in _OPTIONAL_FIELDS)
        values = event_row.run_id, assertion["assertion"], name, column, assertion["success"], *details
        key = node_id, time_ns // 1000, derive_uint64(*values)
        rows.quality_results.append(QualityRow._make((*rows.generation, *key, *values)))
