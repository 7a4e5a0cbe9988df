"""Throughput of the import and export commands, and CLI startup time."""

import os
import subprocess
import time
from contextlib import suppress

import psutil

from tests.benchmarks.report import Table, compute_median_ms
from tests.benchmarks.thalweg import measure_batch_rate, run_thalweg
from tests.benchmarks.workloads import WarehouseWorkload, make_lab_events
from tests.support.factories import generate_id
from tests.support.processes import THALWEG_COMMAND, create_clean_environ

_RATE_COLUMN, _MEMORY_COLUMN = "Events/s", "Peak memory, MB"


def run_benchmark(options):
    table, count, workload = Table("Commands"), int(1_000_000 * options.scale), WarehouseWorkload()
    with run_thalweg() as stack:
        batch_api, api, lab_api = (stack.create_workspace() for _ in range(3))
        file = stack.directory / "events.ndjson"

        def measure_command(name, event_count, *arguments):
            seconds, peak_mb = _time_command(stack, *arguments)
            table[name, _RATE_COLUMN], table[name, _MEMORY_COLUMN] = event_count / seconds, peak_mb

        def write_events(events):
            with file.open("wb") as output:
                output.writelines(event + b"\n" for event in events)
                os.fsync(output.fileno())

        startup_commands = {
            "--help": ["--help"],
            "status": ["status"],
            "status --token": ["status", *api.cli_flags],
        }
        start_times = {
            name: compute_median_ms([_time_command(stack, *arguments)[0] for _ in range(9)])
            for name, arguments in startup_commands.items()
        }
        write_events(workload() for _ in range(count))
        table["Batch route", _RATE_COLUMN] = measure_batch_rate(
            stack, batch_api, (workload() for _ in range(count // 4))
        )
        measure_command("`send`", count, "send", str(file), *api.cli_flags)
        assert api.count() == count
        write_events(make_lab_events(2_000))
        measure_command(
            "`send` of lab events", 2_000, "send", str(file), "--run", generate_id(), *lab_api.cli_flags
        )
        for flags in ([], ["--original"], ["--format", "csv"], ["--format", "parquet"]):
            measure_command(f"`{' '.join(['export', *flags])}`", count, "export", *flags, *api.cli_flags)
        measure_command(
            "`backup`", sum(client.count() for client in (batch_api, api, lab_api)), "backup", str(file)
        )
    table.add_column("Wall time, ms", {f"`thalweg {name}`": ms for name, ms in start_times.items()})
    return table


def _time_command(stack, *arguments):
    """Return `(seconds, peak memory in MB)` of a command. Its output is discarded."""
    started, environ = time.monotonic(), create_clean_environ(THALWEG_DATA_DIR=str(stack.data_dir))
    with subprocess.Popen([*THALWEG_COMMAND, *arguments], env=environ, stdout=subprocess.DEVNULL) as process:
        peak_bytes, process_info = 0, psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, process_info.memory_info().rss)
            time.sleep(0.005 if time.monotonic() - started < 1 else 0.1)
    assert process.returncode == 0
    return time.monotonic() - started, peak_bytes / 1e6
