"""Annotations for response fields whose JSON schema msgspec cannot derive."""

import msgspec

DOCUMENTED_TYPES_KEY = "documented_types"
SCHEMA_REFERENCE_TEMPLATE = "#/components/schemas/{name}"


def documented_as(*struct_types: type[msgspec.Struct]) -> msgspec.Meta:
    """Return an annotation that documents a `msgspec.Raw` or `Any` field as one of `struct_types`.

    It affects only the OpenAPI document, not encoding.
    """
    references = [{"$ref": SCHEMA_REFERENCE_TEMPLATE.format(name=cls.__name__)} for cls in struct_types]
    return msgspec.Meta(
        extra={DOCUMENTED_TYPES_KEY: struct_types},
        extra_json_schema=references[0] if len(references) == 1 else {"anyOf": references},
    )
