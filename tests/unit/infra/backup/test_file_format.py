import io

import msgspec
import pytest

from thalweg_infra.backup.file_format import (
    Manifest,
    RecordBatch,
    read_batches,
    read_manifest,
    write_frame,
    write_manifest,
)
from thalweg_infra.errors import ConfigurationError

MANIFEST = Manifest("id", 1_000, {0: 2, 1: 0, 2: 1}, [b"{}"], ["key"])
BATCHES = [
    RecordBatch(0, 0, [(b"key", b"first", {"format": b"2"}), (None, b"", {"empty": None})]),
    RecordBatch(2, 0, [(b"key", b"\xff\x00", {})]),
]
FIRST_LINE = b"thalweg backup 2\n"


def encode_backup():
    file = io.BytesIO()
    write_manifest(file, MANIFEST)
    for batch in BATCHES:
        write_frame(file, batch)
    return file.getvalue()


def decode_backup(content):
    file = io.BytesIO(content)
    manifest = read_manifest(file)
    return manifest, list(read_batches(file, manifest))


def test_backup_round_trips():
    assert decode_backup(encode_backup()) == (MANIFEST, BATCHES)


def test_stored_first_line_and_keys_are_stable():
    assert encode_backup().startswith(FIRST_LINE)
    assert list(msgspec.to_builtins(MANIFEST)) == ["id", "created_ms", "ends", "control", "signing_keys"]
    assert list(msgspec.to_builtins(BATCHES[0])) == ["partition", "offset", "records"]


def test_truncation_at_any_byte_is_detected():
    content = encode_backup()
    for size in range(len(FIRST_LINE), len(content)):
        with pytest.raises(ConfigurationError, match="corrupt or truncated"):
            decode_backup(content[:size])


def test_flipped_bit_in_payload_is_detected():
    content = bytearray(encode_backup())
    content[-5] ^= 1
    with pytest.raises(ConfigurationError, match="corrupt or truncated"):
        decode_backup(content)


@pytest.mark.parametrize("content", [b"", b'{"eventType": "START"}\n'])
def test_file_without_magic_string_is_rejected(content):
    with pytest.raises(ConfigurationError, match="not a Thalweg backup"):
        decode_backup(content)
