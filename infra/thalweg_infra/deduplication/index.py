"""An LMDB index of the `deliveries` topic, in which the first record with a given id is the original.

Offset order resolves duplicates, so the index is a disposable cache of the topic. Every entry refers to the
original record, so registering a record again gives the same result, however far the index has advanced.
"""

import itertools
import os
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import filelock
import lmdb
import psutil

from thalweg_schemas.ids import derive_key
from thalweg_schemas.records.delivery import Envelope, pack_envelope, unpack_envelope

_LOG_POSITION = struct.Struct(">IQ")  # partition and offset; big-endian, so that keys sort in log order
_UINT64 = struct.Struct(">Q")
_LAYOUT_VERSION = 1


class DeduplicationStatus(Enum):
    NEW = auto()
    DUPLICATE = auto()
    KEY_CONFLICT = auto()
    PROVIDER_CONFLICT = auto()


class DeduplicationResult(NamedTuple):
    status: DeduplicationStatus
    original: Envelope  # the delivery itself if it is new, else the earlier one


class IndexedDelivery(NamedTuple):
    partition: int
    offset: int
    envelope: Envelope


class DeduplicationIndex:
    """Not thread-safe. A transaction must not span an `await`."""

    def __init__(self, root: Path, log_id: str) -> None:
        """Open the first unlocked directory under `root`.

        Its content is discarded if it is for another `log_id` or layout version, or may be corrupt.
        """
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._directory, self._lock = _acquire_directory(root)
        self._closed_stamp = f"{_LAYOUT_VERSION} {log_id}"
        # Writes are not synced. They survive a crash of this process, but not a reboot before `close`.
        open_stamp = f"{self._closed_stamp} since boot {psutil.boot_time()}"
        stamp_file = self._directory / "stamp"
        if not stamp_file.exists() or stamp_file.read_text() not in (self._closed_stamp, open_stamp):
            shutil.rmtree(self._directory, ignore_errors=True)
            self._directory.mkdir()
        self._write_stamp(open_stamp)
        self._env = lmdb.open(
            str(self._directory),
            map_size=1 << 40,
            max_dbs=4,
            sync=False,
            lock=False,
            readahead=False,
            mode=0o600,
        )
        self._tables = [self._env.open_db(name) for name in (b"claims", b"receipts", b"contents", b"ends")]

    @contextmanager
    def begin_write(self) -> Iterator[IndexTransaction]:
        """Yield a transaction that commits when the block exits, and aborts if it raises."""
        with self._env.begin(write=True) as transaction:
            yield IndexTransaction(transaction, self._tables)

    def begin_read(self) -> IndexTransaction:
        return IndexTransaction(self._env.begin(), self._tables)

    def close(self) -> None:
        self._env.sync(True)
        self._env.close()
        self._write_stamp(self._closed_stamp)
        self._lock.release()

    def _write_stamp(self, text: str) -> None:
        with (self._directory / "stamp").open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())


class IndexTransaction:
    """Reads and writes of the index within one LMDB transaction."""

    def __init__(self, transaction: lmdb.Transaction[bytes], tables: list[lmdb._Database]) -> None:
        self._transaction = transaction
        # In order: id or provider key to log position, log position to envelope, content key to sequence,
        # and partition to end offset.
        self._positions, self._envelopes, self._sequences, self._end_offsets = tables

    def find_existing_delivery(self, envelope: Envelope) -> DeduplicationResult | None:
        """Return the result for `envelope` if it repeats or conflicts with an indexed delivery, else None."""
        if original := self._find_original(_to_id_key(envelope.deduplication_id or envelope.id)):
            has_same_digest = original.envelope.digest == envelope.digest
            return DeduplicationResult(
                DeduplicationStatus.DUPLICATE if has_same_digest else DeduplicationStatus.KEY_CONFLICT,
                original.envelope,
            )
        if _has_provider_constraint(envelope):
            original = self._find_original(_derive_provider_key(envelope))
            if original and original.envelope.connector != envelope.connector:
                return DeduplicationResult(DeduplicationStatus.PROVIDER_CONFLICT, original.envelope)
        return None

    def register_delivery(self, partition: int, offset: int, envelope: Envelope) -> DeduplicationResult:
        """Index the record if it is new. A duplicate or a conflict adds no entries.

        Records must be registered in offset order.
        """
        log_position = _LOG_POSITION.pack(partition, offset)
        put = self._transaction.put
        if result := self.find_existing_delivery(envelope):
            is_replay = self._transaction.get(log_position, db=self._envelopes) is not None
            return DeduplicationResult(DeduplicationStatus.NEW, envelope) if is_replay else result

        put(log_position, pack_envelope(envelope), db=self._envelopes)
        put(_to_id_key(envelope.id), log_position, db=self._positions)
        if envelope.deduplication_id:
            put(_to_id_key(envelope.deduplication_id), log_position, db=self._positions)
        if envelope.has_idempotency_key and envelope.kind != "snapshot":
            digest_id = envelope.scope.derive_id_from_digest(envelope.digest)
            put(_to_id_key(digest_id), log_position, overwrite=False, db=self._positions)
        if _has_provider_constraint(envelope):
            put(_derive_provider_key(envelope), log_position, overwrite=False, db=self._positions)
        return DeduplicationResult(DeduplicationStatus.NEW, envelope)

    def register_content_hash(self, content_key: bytes, sequence: int) -> int:
        """Return the sequence of the first event with `content_key`, which is `sequence` for a new key."""
        if self._transaction.put(content_key, _UINT64.pack(sequence), overwrite=False, db=self._sequences):
            return sequence
        return int.from_bytes(self._transaction.get(content_key, b"", db=self._sequences))

    def find_delivery(self, delivery_id: str) -> IndexedDelivery | None:
        """Return the delivery whose `id` is `delivery_id`. A deduplication id does not match."""
        delivery = self._find_original(_to_id_key(delivery_id))
        return delivery if delivery and delivery.envelope.id == delivery_id else None

    def list_deliveries_after(self, partition: int, offset: int, limit: int) -> list[IndexedDelivery]:
        """Return up to `limit` original deliveries of `partition` above `offset`, in offset order."""
        cursor = self._transaction.cursor(self._envelopes)
        if not cursor.set_range(_LOG_POSITION.pack(partition, offset + 1)):
            return []
        deliveries = (_unpack_delivery(key, value) for key, value in itertools.islice(cursor, limit))
        return [delivery for delivery in deliveries if delivery.partition == partition]

    def get_end_offsets(self) -> dict[int, int]:
        """Return the first offset that has not been registered, by partition."""
        cursor = self._transaction.cursor(self._end_offsets)
        return {int.from_bytes(partition): int.from_bytes(end_offset) for partition, end_offset in cursor}

    def advance_end_offset(self, partition: int, end_offset: int) -> None:
        """Raise the end offset of `partition` to `end_offset`. A lower value is ignored."""
        key = _UINT64.pack(partition)
        if end_offset > int.from_bytes(self._transaction.get(key, b"", db=self._end_offsets)):
            self._transaction.put(key, _UINT64.pack(end_offset), db=self._end_offsets)

    def _find_original(self, key: bytes) -> IndexedDelivery | None:
        log_position = self._transaction.get(key, db=self._positions)
        if not log_position:
            return None
        return _unpack_delivery(log_position, self._transaction.get(log_position, b"", db=self._envelopes))


def _unpack_delivery(log_position: bytes, packed_envelope: bytes) -> IndexedDelivery:
    partition, offset = _LOG_POSITION.unpack(log_position)
    return IndexedDelivery(partition, offset, unpack_envelope(packed_envelope))


def _to_id_key(delivery_id: str) -> bytes:
    return bytes.fromhex(delivery_id.replace("-", ""))


def _has_provider_constraint(envelope: Envelope) -> bool:
    """False for a source topic: the operator sets its provider, and no client would see the conflict."""
    return envelope.provider is not None and envelope.source is None


def _derive_provider_key(envelope: Envelope) -> bytes:
    return derive_key("provider", envelope.workspace, envelope.provider)


def _acquire_directory(root: Path) -> tuple[Path, filelock.BaseFileLock]:
    """Lock the lowest-numbered directory under `root` that is not locked, and return it with its lock."""
    slot = 0
    while True:
        lock = filelock.FileLock(root / f"{slot}.lock", blocking=False, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            slot += 1
        else:
            return root / str(slot), lock
