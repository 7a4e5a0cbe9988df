"""Validation with the official OpenLineage schemas, as the reference for Thalweg's validator."""

import functools
import json

from jsonschema import Draft202012Validator, FormatChecker
from referencing import Registry, Resource

from tests.support.factories import get_corpus_directory

CORE = "https://openlineage.io/spec/2-0-2/OpenLineage.json"
_BASE_TYPES = {
    "run": "RunFacet",
    "job": "JobFacet",
    "inputFacets": "InputDatasetFacet",
    "outputFacets": "OutputDatasetFacet",
}
_FORMAT_CHECKER = FormatChecker(["uuid"])
_FORMAT_CHECKER.checks("date-time")(lambda text: not isinstance(text, str) or "T" in text)


@functools.cache
def _load_documents():
    directory = get_corpus_directory() / "openlineage-spec"
    return [
        json.loads(file.read_text())
        for file in (directory / "OpenLineage.json", *sorted(directory.glob("facets/*")))
    ]


@functools.cache
def _get_validator(uri):
    registry = Registry().with_resources(
        (document["$id"], Resource.from_contents(document)) for document in _load_documents()
    )
    return Draft202012Validator({"$ref": uri}, registry=registry, format_checker=_FORMAT_CHECKER)


@functools.cache
def _load_standard_facets():
    """Return the schema URI of each standard facet, keyed by `(base_type, name)`."""
    uris = {}
    for document in _load_documents()[1:]:
        (name,) = document["properties"]
        for title, definition in document["$defs"].items():
            for part in definition.get("allOf", []):
                if part.get("$ref", "").startswith(CORE):
                    uris[part["$ref"].rpartition("/")[2], name] = f"{document['$id']}#/$defs/{title}"
    # Producers also send this input facet as a dataset facet, which its schema does not specify.
    return uris | {
        ("DatasetFacet", "dataQualityAssertions"): uris["InputDatasetFacet", "dataQualityAssertions"]
    }


def iter_facets(event):
    """Yield `(pointer, base_type, name, value)` for each facet of `event`."""
    parents = [(f"/{name}", name, event[name]) for name in ("run", "job", "dataset") if name in event]
    parents += [
        (f"/{side}/{index}", side, item)
        for side in ("inputs", "outputs")
        for index, item in enumerate(event.get(side, []))
    ]
    for pointer, member, parent in parents:
        for facet_field in ("facets", "inputFacets", "outputFacets"):
            base_type = _BASE_TYPES.get(facet_field) or _BASE_TYPES.get(member, "DatasetFacet")
            if not isinstance(parent.get(facet_field, {}), dict):
                yield f"{pointer}/{facet_field}", base_type, None, None
                continue
            for name, facet in parent.get(facet_field, {}).items():
                yield f"{pointer}/{facet_field}/{name}", base_type, name, facet


def find_invalid_facets(event):
    return {
        pointer
        for pointer, base_type, name, facet in iter_facets(event)
        if not _get_validator(
            _load_standard_facets().get((base_type, name), f"{CORE}#/$defs/{base_type}")
        ).is_valid(facet)
    }


def find_core_errors(event):
    """Return the JSON pointers of core schema violations, excluding facets and string formats."""
    event_type = "RunEvent" if "run" in event else "JobEvent" if "job" in event else "DatasetEvent"
    pointers = set()
    for error in _get_validator(f"{CORE}#/$defs/{event_type}").iter_errors(event):
        pointer = "".join(f"/{name}" for name in error.absolute_path)
        if error.validator == "required":
            pointers |= {f"{pointer}/{name}" for name in error.validator_value if name not in error.instance}
        else:
            pointers.add(pointer)
    return {pointer for pointer in pointers if "acets" not in pointer}


def iter_facet_examples():
    """Yield `(base_type, name, value)` for each valid facet example in the specification."""
    for file in sorted((get_corpus_directory() / "openlineage-spec" / "tests").glob("*Facet*/*.json")):
        for name, facet in json.loads(file.read_text()).items():
            for base_type, standard_name in _load_standard_facets():
                uri = _load_standard_facets()[base_type, standard_name]
                if (
                    standard_name == name
                    and f"/{file.parent.name}.json" in uri
                    and _get_validator(uri).is_valid(facet)
                ):
                    yield base_type, name, facet
