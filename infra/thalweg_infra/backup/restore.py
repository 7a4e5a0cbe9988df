"""Restoring the log from a backup. All other data is then derived from the log.

Each record is written at its original offset, so events keep their sequences. A SequenceJump numbers later
records above those of the lost log. Every function blocks.
"""

from typing import IO

from thalweg_infra.auth.signing_keys import store_signing_keys
from thalweg_infra.backup.control_records import build_control_state, read_control_records
from thalweg_infra.backup.file_format import Manifest, read_batches, read_manifest
from thalweg_infra.backup.progress import ProgressCallback
from thalweg_infra.control_plane.client import to_control_record
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.kafka.admin import KafkaAdmin
from thalweg_infra.kafka.producer import OrderedProducer
from thalweg_infra.kafka.topics import fetch_partition_count, prepare_source_topic, prepare_topics
from thalweg_infra.settings import Settings
from thalweg_schemas.limits import MAX_ITEMS
from thalweg_schemas.records.control import Restore, SequenceJump, decode_record, encode_record
from thalweg_schemas.sequences import MAX_SEQUENCE, SequenceMap
from thalweg_schemas.timestamps import format_ms, get_current_time_ms

# No partition sustains this record rate, so the clock's logical offset exceeds that of every log.
_LOGICAL_OFFSETS_PER_MS = 100
_LOGICAL_EPOCH_MS = 1_767_225_600_000  # 2026-01-01T00:00:00Z
_MAX_JUMP_OFFSET = MAX_SEQUENCE // MAX_ITEMS - 10**12  # leaves 10**12 offsets for later records


def verify_backup(file: IO[bytes]) -> Manifest:
    """Read all of `file`. Raises ConfigurationError if it is corrupt, or the system clock is unusable."""
    manifest = read_manifest(file)
    for _ in read_batches(file, manifest):
        pass
    compute_sequence_jump(manifest, get_current_time_ms())
    return manifest


def compute_sequence_jump(manifest: Manifest, clock_ms: int) -> SequenceJump:
    """Return the jump for a restore of `manifest` at `clock_ms`.

    Raises ConfigurationError if `clock_ms` is before the backup's time, or so late that sequences overflow.
    """
    if clock_ms < manifest.created_ms:
        raise ConfigurationError(
            f"The system clock ({format_ms(clock_ms)}) is before the backup's time "
            f"({format_ms(manifest.created_ms)}), so new events could reuse sequences. Correct the clock."
        )
    sequence_map = SequenceMap(build_control_state(manifest.control).sequence_jumps)
    # The log's logical offsets are ahead of the clock if an earlier restore ran with a fast clock.
    offset_at_backup = max(
        (manifest.created_ms - _LOGICAL_EPOCH_MS) * _LOGICAL_OFFSETS_PER_MS,
        *(
            sequence_map.get_logical_offset(partition, end_offset)
            for partition, end_offset in manifest.end_offsets.items()
        ),
    )
    logical_offset = offset_at_backup + (clock_ms - manifest.created_ms) * _LOGICAL_OFFSETS_PER_MS
    if logical_offset > _MAX_JUMP_OFFSET:
        raise ConfigurationError(
            f"At the system clock's time ({format_ms(clock_ms)}), new sequences would not fit in 63 bits. "
            "Correct the clock."
        )
    return SequenceJump(manifest.end_offsets, logical_offset)


def restore_backup(settings: Settings, file: IO[bytes], on_progress: ProgressCallback) -> int:
    """Restore into an empty log, or resume an interrupted restore of the same backup.

    Returns the lowest sequence that a new event can have. Raises ConfigurationError for any other log.
    """
    manifest, kafka_admin = read_manifest(file), KafkaAdmin(settings)
    _prepare_target_topics(kafka_admin, settings, partition_count=len(manifest.end_offsets))
    existing_records = read_control_records(kafka_admin, settings)
    end_offsets = kafka_admin.fetch_end_offsets(settings.deliveries_topic)
    is_resuming = build_control_state(existing_records).restoring_backup_id == manifest.id
    if not is_resuming and (existing_records or any(end_offsets.values())):
        raise ConfigurationError(
            "The Kafka topics already contain records. Restore into a new data directory or new topics."
        )

    control_producer = OrderedProducer(settings, settings.control_topic)

    def write_control_records(values: list[bytes]) -> None:
        control_producer.send(map(to_control_record, values))
        control_producer.flush()

    if not existing_records:
        write_control_records([encode_record(Restore(manifest.id, done=False))])
    _restore_deliveries(settings, file, manifest, end_offsets, on_progress)
    end_offsets = kafka_admin.fetch_end_offsets(settings.deliveries_topic)
    if any(end_offsets[partition] != expected for partition, expected in manifest.end_offsets.items()):
        raise ConfigurationError(
            f"Another producer wrote to {settings.deliveries_topic} during the restore: "
            "restore again, into new topics."
        )

    records = [value for value in manifest.control if not isinstance(decode_record(value), Restore)]
    for topic in build_control_state(records).bindings:
        prepare_source_topic(kafka_admin, settings, topic)
    # Store the keys before the last record, because a finished restore cannot be run again.
    if manifest.signing_keys and settings.secret is None and settings.secret_file is not None:
        store_signing_keys(settings, manifest.signing_keys)
    # If an interrupted restore already wrote a jump, this one has the same `end_offsets` and overrides it.
    jump = compute_sequence_jump(manifest, get_current_time_ms())
    restored_count = max(len(existing_records) - 1, 0)  # the first existing record is the Restore
    write_control_records([*records[restored_count:], encode_record(jump)])
    write_control_records([encode_record(Restore(manifest.id, done=True))])
    return SequenceMap([jump]).get_sequence(0, jump.end_offsets.get(0, 0), 0)


def _prepare_target_topics(kafka_admin: KafkaAdmin, settings: Settings, partition_count: int) -> None:
    prepare_topics(
        kafka_admin, settings.replace(kafka_partitions=max(settings.kafka_partitions, partition_count))
    )
    if fetch_partition_count(kafka_admin, settings) < partition_count:
        raise ConfigurationError(f"The Kafka topics must have {partition_count} partitions for this backup.")


def _restore_deliveries(
    settings: Settings,
    file: IO[bytes],
    manifest: Manifest,
    start_offsets: dict[int, int],
    on_progress: ProgressCallback,
) -> None:
    """Write the deliveries in `file` from `start_offsets` on. An interrupted restore wrote the others."""
    producer, record_count = OrderedProducer(settings, settings.deliveries_topic), 0
    for batch in read_batches(file, manifest):
        records = batch.records[max(start_offsets[batch.partition] - batch.offset, 0) :]
        producer.send((batch.partition, key, value, [*headers.items()]) for key, value, headers in records)
        producer.flush()
        on_progress(record_count := record_count + len(batch.records), sum(manifest.end_offsets.values()))
