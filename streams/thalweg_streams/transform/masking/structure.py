"""Classification of a value by its key and path in an event."""

import re

from thalweg_schemas.json_schema import JsonPath
from thalweg_streams.transform.masking.assignments import Context

# A copy of the schema's member names: a later schema must not change the result of a replay.
_OPENLINEAGE_KEYS = """
    _deleted _producer _schemaURL actual assertion assertions branch bytes catalog catalogProperties column
    columnLineage columnMetrics content contentType count dataQualityAssertions dataQualityMetrics
    dataSource dataset datasetType datasetVersion dependency_type description dialect distinctCount
    documentation downstream emissionPattern entries environmentVariables errorMessage errors
    eventContentMode eventTime eventTrigger eventType executionParameters expected externalQuery
    externalQueryId extractionError facets failedTasks field fields fileCount fileFormat framework hierarchy
    identifiers inputCondition inputFacets inputFields inputStatistics inputs integration job
    jobDependencies jobType key language lastUpdated lifecycleStateChange lineage masking max message
    metadataUri min name namespace nominalEndTime nominalStartTime nominalTime nullCount
    openlineageAdapterVersion ordinal_position outputCondition outputFacets outputStatistics outputs owners
    ownership parameters params parent path previousIdentifier processingType processing_engine producer
    programmingLanguage pullRequestNumber quantiles query repoUrl root rowCount run runId schema schemaURL
    sequence_trigger_rule severity size source sourceCode sourceCodeLocation sql stackTrace status
    status_trigger_rule storage storageLayer subType subset subtype success sum symlinks tag tags task
    taskNumber test tests totalTasks transformationDescription transformationType transformations
    trigger_rule type upstream uri url value version warehouseUri windowDuration"""
_LAB_KEYS = "operation timestamp actor workflowId phaseId stepId extras entity_id labware_context barcode"
# Masking never renames these members, and never changes the type of their values.
STRUCTURAL_KEYS = frozenset(f"{_OPENLINEAGE_KEYS} {_LAB_KEYS}".split())

_IDENTITY_KEYS = (
    "namespace",
    "name",
    "field",
    "column",
    "entity_id",
    "barcode",
    "workflowId",
    "phaseId",
    "stepId",
)
_SQL_KEYS = ("query", "sql", "filter", "condition", "predicate", "where", "expression")
CONTEXTS_BY_KEY = dict.fromkeys(_IDENTITY_KEYS, Context.IDENTITY) | dict.fromkeys(_SQL_KEYS, Context.SQL)
CODE_LANGUAGES = ("python", "java", "scala", "kotlin", "javascript", "typescript", "go", "r")

_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ][\d:.,]++(?:[Zz]|[+-][\d:]++)?(?:\[[\w/+-]++\])?", re.ASCII)
_TIME_KEYS = ("eventTime", "timestamp", "lastUpdated", "nominalStartTime", "nominalEndTime")
_FORMATS_BY_KEY = dict.fromkeys(_TIME_KEYS, _TIME) | {
    "runId": re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    "eventType": re.compile(r"(?i:START|RUNNING|COMPLETE|ABORT|FAIL|OTHER)"),
    "lifecycleStateChange": re.compile(r"ALTER|CREATE|DROP|OVERWRITE|RENAME|TRUNCATE"),
    "type": re.compile(r"DATASET|JOB|location|partition|binary|compare"),
}
_LINEAGE_FACETS = ("columnLineage", "lineage")


def is_constrained_value(key: str, value: str) -> bool:
    """Return whether a schema prescribes the format of `value`, so that a mask would invalidate it."""
    return key in _FORMATS_BY_KEY and _FORMATS_BY_KEY[key].fullmatch(value) is not None


def has_identifier_keys(path: JsonPath) -> bool:
    """Return whether the keys of the object at `path` are names of columns, labware or quantiles."""
    if not path:
        return False
    if path[-1] == "fields":
        return any(facet in path for facet in _LINEAGE_FACETS)
    return path[-1] in ("columnMetrics", "quantiles", "labware_context")
