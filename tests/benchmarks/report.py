"""Formats results as Markdown tables, and their ratios as a chart."""

import math
import statistics
import sys

THALWEG_COLUMN = "Thalweg"
_MAX_BAR_LENGTH = 24


def compute_median_ms(seconds):
    return statistics.median(seconds) * 1000


def compute_p99_ms(seconds):
    return sorted(seconds)[math.ceil(len(seconds) * 0.99) - 1] * 1000


class Table:
    def __init__(self, title):
        self.title = title
        self.ratios = {}
        self._rows = {}
        self._columns = {}

    def __getitem__(self, cell):
        row, column = cell
        return self._rows.get(row, {}).get(column)

    def __setitem__(self, cell, figure):
        row, column = cell
        self._rows.setdefault(row, {})[column] = figure
        self._columns[column] = None

    def add_column(self, column, figures):
        for row, figure in figures.items():
            self[row, column] = figure
        print(
            f"{self.title}, {column}:",
            {row: _format_figure(figure) for row, figure in figures.items()},
            file=sys.stderr,
            flush=True,
        )

    def add_speedup_column(self, peer):
        """Add the speedup over `peer`. Higher is better for rates, and lower for times and sizes."""
        for row in self._rows:
            thalweg_figure, peer_figure = self[row, THALWEG_COLUMN], self[row, peer]
            if thalweg_figure and peer_figure and row.endswith(("/s", ", ms", ", bytes")):
                ratio = thalweg_figure / peer_figure if row.endswith("/s") else peer_figure / thalweg_figure
                self[row, f"Speedup over {peer}"] = self.ratios[f"{row} ({peer})"] = ratio

    def __str__(self):
        lines = [
            f"## {self.title}\n",
            f"| | {' | '.join(self._columns)} |",
            "|---|" + "--:|" * len(self._columns),
        ]
        lines += [
            f"| {row} | {' | '.join(_format_figure(self[row, c]) for c in self._columns)} |"
            for row in self._rows
        ]
        return "\n".join(lines) + "\n"


def format_ratio_chart(ratios):
    """Return a logarithmic bar chart. Bars right of the axis mean that Thalweg is faster."""
    step = max(1, *(abs(math.log10(ratio)) for ratio in ratios.values())) / _MAX_BAR_LENGTH
    lengths = {name: round(math.log10(ratio) / step) for name, ratio in ratios.items()}
    width, left = max(map(len, ratios)), max(0, -min(lengths.values()))
    return "\n".join(
        f"{name:<{width}} {'░' * -length:>{left}}│{'█' * length} {_format_figure(ratios[name])}x"
        for name, length in lengths.items()
    )


def _format_figure(figure):
    return "" if figure is None else f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
