"""The backup file format: a magic string and a version, then checksummed frames of compressed MsgPack.

The first frame is the Manifest. The others are RecordBatches, in offset order.
"""

import struct
from collections.abc import Iterator
from typing import IO

import cramjam
import msgspec
from xxhash import xxh3_64_intdigest

from thalweg_infra.errors import ConfigurationError
from thalweg_schemas.records.format_versions import require_supported_version

BACKUP_FORMAT_VERSION = 2  # version 2 can hold control records of version 2

_MAGIC = b"thalweg backup "
_FRAME_HEADER = struct.Struct(">IQ")  # the size and the checksum of the payload
_MAX_FRAME_BYTES = 2**30

StoredRecord = tuple[bytes | None, bytes, dict[str, bytes | None]]  # the key, the value and the headers


class Manifest(msgspec.Struct):
    id: str
    created_ms: int
    end_offsets: dict[int, int] = msgspec.field(
        name="ends"
    )  # the record count of each `deliveries` partition
    control: list[bytes]  # the values of the control records
    signing_keys: list[str]


class RecordBatch(msgspec.Struct):
    partition: int
    offset: int  # of the first record
    records: list[StoredRecord]


def write_manifest(file: IO[bytes], manifest: Manifest) -> None:
    file.write(b"%s%d\n" % (_MAGIC, BACKUP_FORMAT_VERSION))
    write_frame(file, manifest)


def write_frame(file: IO[bytes], content: Manifest | RecordBatch) -> None:
    payload = bytes(cramjam.zstd.compress(msgspec.msgpack.encode(content), 1))
    file.write(_FRAME_HEADER.pack(len(payload), xxh3_64_intdigest(payload)) + payload)


def read_manifest(file: IO[bytes]) -> Manifest:
    """Raises ConfigurationError for an invalid file, and UnknownFormatError for a later format version."""
    if file.read(len(_MAGIC)) != _MAGIC:
        raise ConfigurationError("The file is not a Thalweg backup.")
    require_supported_version("backup format", file.readline(10).rstrip(), BACKUP_FORMAT_VERSION)
    return _read_frame(file, Manifest)


def read_batches(file: IO[bytes], manifest: Manifest) -> Iterator[RecordBatch]:
    """Yield the batches after `manifest`. Raises ConfigurationError if one is corrupt or missing."""
    remaining_count = sum(manifest.end_offsets.values())
    while remaining_count:
        batch = _read_frame(file, RecordBatch)
        remaining_count -= len(batch.records)
        yield batch


def _read_frame[T](file: IO[bytes], content_type: type[T]) -> T:
    header = file.read(_FRAME_HEADER.size)
    size, checksum = _FRAME_HEADER.unpack(header) if len(header) == _FRAME_HEADER.size else (0, 0)
    if xxh3_64_intdigest(payload := file.read(min(size, _MAX_FRAME_BYTES))) != checksum:
        raise ConfigurationError("The backup is corrupt or truncated.")
    return msgspec.msgpack.decode(bytes(cramjam.zstd.decompress(payload)), type=content_type)
