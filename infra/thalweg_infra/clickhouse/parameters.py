"""Splitting of query parameters that exceed a server's `http_max_field_value_size` of 131,072 bytes.

A request cannot raise that limit. With `http_max_fields` at 1,000, a query takes about 5.9 million ids.
"""

from typing import Any

_MAX_IDS_PER_FIELD = 6_000  # of up to 20 digits and a comma each
_MAX_CHARACTERS_PER_FIELD = 32_000  # of up to 4 bytes each, in UTF-8 or escaped


def split_large_parameters(sql: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return an equivalent query and parameters, in which each value fits one HTTP field.

    A list must be bound as `IN {name:Array(UInt64)}`, and a string as `{name:String}`.
    """
    for name, value in parameters.items():
        if type(value) is list and len(value) > _MAX_IDS_PER_FIELD:
            chunks = {key: f"[{','.join(map(str, ids))}]" for key, ids in _split_value(name, value).items()}
            # Planning time explodes with constant arrays directly after IN, and is linear in a subquery.
            arrays = ", ".join(f"CAST({{{key}:String}}, 'Array(UInt64)')" for key in chunks)
            sql = sql.replace(f"IN {{{name}:Array(UInt64)}}", f"IN (SELECT arrayJoin(arrayConcat({arrays})))")
        elif type(value) is str and len(value) > _MAX_CHARACTERS_PER_FIELD:
            chunks = _split_value(name, value)
            strings = ", ".join(f"{{{key}:String}}" for key in chunks)
            sql = sql.replace(f"{{{name}:String}}", f"concat({strings})")
        else:
            continue
        parameters = {key: other for key, other in parameters.items() if key != name} | chunks
    return sql, parameters


def _split_value(name: str, value: Any) -> dict[str, Any]:
    size = _MAX_CHARACTERS_PER_FIELD if isinstance(value, str) else _MAX_IDS_PER_FIELD
    return {f"{name}_{start}": value[start : start + size] for start in range(0, len(value), size)}
