"""Benchmarks Thalweg, Marquez and data-rentgen sequentially, on the same events. See docs/performance.md."""

import argparse
import signal

from tests.benchmarks import growth, ingest, live, reads, soak, transfer
from tests.benchmarks.report import format_ratio_chart

_DEFAULT_BENCHMARKS = {"ingest": ingest, "reads": reads, "live": live, "transfer": transfer}
_BENCHMARKS = _DEFAULT_BENCHMARKS | {"growth": growth, "soak": soak}


def main():
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument(
        "benchmarks", nargs="*", help=f"any of {', '.join(_BENCHMARKS)}; default: all but the last two"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplier for event counts and durations")
    parser.add_argument("--alone", action="store_true", help="do not run the peers")
    options, ratios = parser.parse_args(), {}
    if unknown := set(options.benchmarks) - _BENCHMARKS.keys():
        parser.error(f"unknown benchmark {unknown.pop()}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that cleanup stops PostgreSQL
    for name in options.benchmarks or _DEFAULT_BENCHMARKS:
        print(table := _BENCHMARKS[name].run_benchmark(options), flush=True)
        ratios |= table.ratios
    if ratios:
        print(f"## Speedup\n\n{format_ratio_chart(ratios)}")


main()
