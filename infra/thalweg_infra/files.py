"""Atomic file writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def open_atomic(path: Path, *, private: bool = False, follow_symlinks: bool = True) -> Iterator[IO[bytes]]:
    """Yield a temporary file that is synced and renamed to `path` when the block exits without an error.

    Until then, an existing file at `path` is unchanged. The new file has mode 0600 if `private`, and
    otherwise the mode of the file that it replaces, both less the umask. Raises OSError.

    With `follow_symlinks`, a symlink's target is replaced, and a pipe or a device is written directly.
    Without it, the directory entry `path` is replaced, whatever its type.
    """
    if follow_symlinks:
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        path = path.resolve()
    mode = 0o600 if private else (path.stat().st_mode & 0o777 if path.exists() else 0o666)
    temporary_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_private_file(path: Path, text: str) -> None:
    """Atomically replace `path` with a UTF-8 file that only its owner can read. Raises OSError."""
    with open_atomic(path, private=True, follow_symlinks=False) as file:
        file.write(text.encode())
