"""The file in which `thalweg tail` saves the sequence of the last event that it printed."""

from pathlib import Path

import msgspec

from thalweg_core.errors import InvalidArgumentError
from thalweg_infra.errors import ConfigurationError
from thalweg_infra.files import write_private_file


class _CheckpointFile(msgspec.Struct):
    filters: dict[str, str | None] = msgspec.field(name="selection")
    sequence: str


class Checkpoint:
    def __init__(self, path: Path, filters: dict[str, str | None]) -> None:
        self._path, self._filters = path, filters

    def load(self) -> int | None:
        """Return the saved sequence, or None if the file does not exist.

        Raises InvalidArgumentError if the file is malformed or was saved with other filters.
        """
        try:
            saved = msgspec.json.decode(self._path.read_bytes(), type=_CheckpointFile)
            sequence = int(saved.sequence)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ConfigurationError(f"Cannot read the checkpoint {self._path}: {error.strerror}.") from None
        except ValueError, msgspec.DecodeError:
            raise InvalidArgumentError(f"{self._path} is not a checkpoint of `thalweg tail`.") from None
        if saved.filters != self._filters:  # resuming from it would skip events
            raise InvalidArgumentError(
                f"The checkpoint {self._path} is for another workspace or other filters."
            )
        return sequence

    def save(self, sequence: int) -> None:
        try:
            write_private_file(
                self._path, msgspec.json.encode(_CheckpointFile(self._filters, str(sequence))).decode()
            )
        except OSError as error:
            raise ConfigurationError(f"Cannot write the checkpoint {self._path}: {error.strerror}.") from None
