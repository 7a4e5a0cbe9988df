"""Writing a backup."""

import uuid
from collections.abc import Iterator
from typing import IO

from thalweg_infra.auth.signing_keys import load_signing_keys
from thalweg_infra.backup.control_records import build_control_state, read_control_records
from thalweg_infra.backup.file_format import Manifest, RecordBatch, write_frame, write_manifest
from thalweg_infra.backup.progress import ProgressCallback
from thalweg_infra.control_plane.client import require_finished_restore
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.offset_reader import read_records
from thalweg_infra.settings import Settings
from thalweg_schemas.limits import MIB
from thalweg_schemas.timestamps import get_current_time_ms

_TARGET_BATCH_BYTES = 8 * MIB
_ESTIMATED_KEY_AND_HEADER_BYTES = 200


def create_backup(settings: Settings, file: IO[bytes], on_progress: ProgressCallback) -> Manifest:
    """Block. Write the control records and all deliveries up to the current end offsets to `file`."""
    kafka_admin = KafkaAdmin(settings)
    # Fetch the offsets first, so that the control records include the workspace of every delivery.
    end_offsets = kafka_admin.fetch_end_offsets(settings.deliveries_topic)
    control_records = read_control_records(kafka_admin, settings)
    require_finished_restore(build_control_state(control_records))
    signing_keys = load_signing_keys(settings) if settings.secret is None and settings.secret_file else []
    manifest = Manifest(uuid.uuid4().hex, get_current_time_ms(), end_offsets, control_records, signing_keys)
    write_manifest(file, manifest)
    record_count = 0
    for partition, end_offset in sorted(end_offsets.items()):
        for batch in _iter_batches(settings, partition, end_offset):
            write_frame(file, batch)
            on_progress(record_count := record_count + len(batch.records), sum(end_offsets.values()))
    return manifest


def _iter_batches(settings: Settings, partition: int, end_offset: int) -> Iterator[RecordBatch]:
    batch, batch_bytes = RecordBatch(partition, 0, []), 0
    for record in read_records(settings, settings.deliveries_topic, partition, end_offset):
        batch.records.append((record.key, record.value, {**record.headers}))
        batch_bytes += len(record.value) + _ESTIMATED_KEY_AND_HEADER_BYTES
        if batch_bytes > _TARGET_BATCH_BYTES or record.offset == end_offset - 1:
            yield batch
            batch, batch_bytes = RecordBatch(partition, record.offset + 1, []), 0
