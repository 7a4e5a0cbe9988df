"""Progress reporting of backups and restores."""

from collections.abc import Callable

ProgressCallback = Callable[[int, int], None]  # called with the processed and the total record count
