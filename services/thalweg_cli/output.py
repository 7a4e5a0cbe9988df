"""Writing files and tables, and showing progress."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click
lazy from tqdm import tqdm

from thalweg_infra.errors import ConfigurationError
from thalweg_infra.files import open_atomic
from thalweg_infra.logging_config import escape_unprintable

FORMULA_PREFIX_PATTERN = r"[=+\-@\t\r]"  # a spreadsheet evaluates a CSV cell with this prefix


@contextmanager
def open_output_file(name: str, *, private: bool = False) -> Iterator[IO[bytes]]:
    """Open `name` for an atomic write. `-` (standard output), pipes and devices are written directly.

    `open_atomic` determines the mode from `private`. Raises ConfigurationError for an OSError.
    """
    if name == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        with open_atomic(Path(name), private=private) as file:
            yield file
    except OSError as error:
        raise ConfigurationError(f"Cannot write {name}: {error.strerror or error}.") from None


@contextmanager
def show_progress(
    title: str, unit: str, *, hidden: bool = False
) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a callback that takes the completed count and the total. The bar is shown only on a terminal."""
    with tqdm(desc=title, unit=f" {unit}", leave=False, disable=hidden or None) as progress_bar:

        def update_progress(completed_count: int, total: int | None) -> None:
            progress_bar.total = total
            progress_bar.update(completed_count - progress_bar.n)

        yield update_progress


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [list(headers), *([escape_unprintable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
