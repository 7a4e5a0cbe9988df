"""Events as the rows of a CSV or Parquet file."""

from collections.abc import Iterable
from typing import IO, Any

import msgspec
import pyarrow as pa
from pyarrow import compute, csv, parquet

from thalweg_cli.output import FORMULA_PREFIX_PATTERN
from thalweg_schemas.timestamps import parse_timestamp

_ROW_GROUP_BYTES = 32 * 1024 * 1024
_ABSENT = msgspec.Raw()


class _Event(msgspec.Struct, gc=False):
    """A served event. The field names are the column names of the exported file."""

    sequence: str
    id: str
    type: str
    operation: str
    timestamp: str
    deliveryId: str
    createdAt: str
    runId: str | None = None
    workflowId: str | None = None
    phaseId: str | None = None
    stepId: str | None = None
    actor: str | None = None
    version: str | None = None
    inputs: msgspec.Raw = _ABSENT
    outputs: msgspec.Raw = _ABSENT
    extras: msgspec.Raw = _ABSENT


_decode_event = msgspec.json.Decoder(_Event).decode
_JSON_COLUMNS = ("inputs", "outputs", "extras")
_TEXT_COLUMNS = _Event.__struct_fields__[: -len(_JSON_COLUMNS)]


def write_csv(pages: Iterable[list[msgspec.Raw]], file: IO[bytes]) -> None:
    """Write CSV. A text cell that a spreadsheet would evaluate is prefixed with an apostrophe."""

    def build_csv_table(columns: dict[str, Any]) -> Any:
        for name in _TEXT_COLUMNS:
            columns[name] = compute.replace_substring_regex(
                columns[name], f"^({FORMULA_PREFIX_PATTERN})", r"'\1"
            )
        return pa.table(columns)

    with csv.CSVWriter(file, build_csv_table(_build_columns([])).schema) as writer:
        for page in pages:
            writer.write(build_csv_table(_build_columns(page)))


def write_parquet(pages: Iterable[list[msgspec.Raw]], file: IO[bytes]) -> None:
    def build_parquet_table(columns: dict[str, Any]) -> Any:
        timestamp_columns = {name: _parse_timestamps(columns[name]) for name in ("timestamp", "createdAt")}
        return pa.table(columns | timestamp_columns | {"sequence": columns["sequence"].cast(pa.int64())})

    writer_options = {
        "use_dictionary": ["type", "operation", "actor", "version"],
        "write_statistics": _TEXT_COLUMNS,
    }
    row_group = build_parquet_table(_build_columns([]))
    with parquet.ParquetWriter(file, row_group.schema, compression="zstd", **writer_options) as writer:
        for page in pages:
            row_group = pa.concat_tables([row_group, build_parquet_table(_build_columns(page))])
            if row_group.nbytes > _ROW_GROUP_BYTES:
                writer.write(row_group)
                row_group = row_group.schema.empty_table()
        writer.write(row_group)


def _build_columns(page: list[msgspec.Raw]) -> dict[str, Any]:
    events = [_decode_event(event) for event in page]
    columns = {name: [getattr(event, name) for event in events] for name in _TEXT_COLUMNS}
    columns |= {name: [bytes(getattr(event, name)) or None for event in events] for name in _JSON_COLUMNS}
    return {name: pa.array(values, pa.string()) for name, values in columns.items()}


def _parse_timestamps(texts: Any) -> Any:
    timestamp_type = pa.timestamp("us", "UTC")
    try:
        return texts.cast(timestamp_type)
    except pa.ArrowInvalid:  # a lab event's timestamp is served as sent, in any accepted format
        timestamps = map(parse_timestamp, texts.to_pylist())
        return pa.array(
            [timestamp and timestamp.nanoseconds // 1000 for timestamp in timestamps], timestamp_type
        )
