"""Decoding the stored versions of job and dataset facets. Each `versions` argument is sorted latest first."""

from thalweg_core.catalog.results import JsonObject, SchemaVersion
from thalweg_core.time_spans import TimeSpan, merge_time_spans
from thalweg_infra.clickhouse.tables.observations import FacetVersion
from thalweg_schemas import lossless_json
from thalweg_schemas.timestamps import format_ns


def decode_latest_facets(versions: list[FacetVersion]) -> JsonObject:
    """Return the latest value of each facet, sorted by name. Deleted facets are omitted."""
    bodies = {version.name: version.body for version in reversed(versions)}
    return {
        name: facet for name in sorted(bodies) if (facet := lossless_json.decode(bodies[name])) is not None
    }


def build_schema_history(versions: list[FacetVersion]) -> list[SchemaVersion]:
    """Return the distinct field lists, latest first. Facets that differ only in the producer are merged."""
    spans_by_fields: dict[bytes, TimeSpan] = {}
    for version in versions:
        if version.name == "schema" and (facet := lossless_json.decode(version.body)) is not None:
            fields, span = lossless_json.encode(facet.get("fields", [])), (version.first_ns, version.last_ns)
            spans_by_fields[fields] = merge_time_spans(span, spans_by_fields.get(fields, span))
    return [
        SchemaVersion(lossless_json.decode(fields), format_ns(first_ns), format_ns(last_ns))
        for fields, (first_ns, last_ns) in spans_by_fields.items()
    ]
