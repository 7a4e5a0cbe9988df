"""Inject faults under load, then check the recorded histories against the guarantees.

Usage: python -m tests.fault_harness.run --faults 200 --events 1000000
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fault_harness.actors import Actors
from tests.fault_harness.checker import find_violations
from tests.fault_harness.cluster import Deployment
from tests.fault_harness.faults import FAULTS
from tests.support.waiting import wait_until

_SECONDS_PER_FAULT = 4.5
_RECOVERY_TIMEOUT_SECONDS = 120


class FaultRun:
    """`seed` determines the faults and the requests, but not their timing."""

    def __init__(self, deployment, seed, events_per_second):
        self.deployment, self.rng, self.fault_counts = deployment, random.Random(seed), Counter()
        self.workspace_actors, self._seed, self._events_per_second = [], seed, events_per_second

    def add_workspace(self):
        deployment = self.deployment
        workspace, token = deployment.create_workspace(f"w{len(self.workspace_actors)}")
        urls = deployment.get_urls("ingest"), deployment.get_urls("read")
        self.workspace_actors.append(
            Actors(deployment.settings, workspace, token, *urls, self._seed, self._events_per_second)
        )
        for actors in self.workspace_actors:
            actors.events_per_second = self._events_per_second / len(self.workspace_actors)

    def choose_process(self, group):
        if group == "broker":  # With two brokers down, the cluster would only be unavailable.
            self.wait_until(self.deployment.is_in_sync)
        return self.rng.choice(self.deployment.groups[group])

    def inject_faults(self, fault_count, report):
        while self.fault_counts.total() < fault_count:
            for name in self.rng.sample(list(FAULTS), len(FAULTS))[: fault_count - self.fault_counts.total()]:
                started = time.monotonic()
                if FAULTS[name](self) is not False:
                    self.fault_counts[name] += 1
                    self.wait_for_progress()
                    seconds = time.monotonic() - started
                    fault_number, event_count = self.fault_counts.total(), self.count_read_events()
                    report(f"{fault_number}. {name}: {seconds:.1f} s, {event_count:,} events")
            self.wait_for_progress(all)  # Otherwise the next restart could hide a stall.

    def count_read_events(self):
        return sum(len(actors.history.pager.sequences) for actors in self.workspace_actors)

    def wait_for_progress(self, quantifier=any):
        """Wait until `any` or `all` of the workspaces have acknowledged and read more events.

        With `any`, the recovery of the other workspaces overlaps with the next fault.
        """

        def get_progress():
            return [
                (actors.acknowledged_count, actors.history.pager.last_sequence)
                for actors in self.workspace_actors
            ]

        for _ in range(2):  # The first advance may come from a request that preceded the fault.
            before = get_progress()
            self.wait_until(
                lambda before=before: quantifier(
                    current[0] > previous[0] and current[1] > previous[1]
                    for current, previous in zip(get_progress(), before, strict=True)
                )
            )

    def wait_until(self, check, timeout=_RECOVERY_TIMEOUT_SECONDS):
        """Poll `check`, restarting exited processes and raising the error of any failed actor."""

        def check_with_restarts():
            self.deployment.start_exited_processes()
            for actors in self.workspace_actors:
                actors.raise_if_failed()
            return check()

        wait_until(check_with_restarts, timeout)


def run_with_faults(directory, seed, fault_count, event_count, report=print):
    """Return `(violations, fault_counts_by_name, event_count)`."""
    with Deployment(directory) as deployment:
        run = FaultRun(deployment, seed, event_count / (max(fault_count, 1) * _SECONDS_PER_FAULT))
        try:
            for _ in range(3):
                run.add_workspace()
            run.wait_for_progress()
            run.inject_faults(fault_count, report)
            run.wait_until(lambda: run.count_read_events() >= event_count, 3_600)
            for actors in run.workspace_actors:
                actors.stop_writing()
            run.wait_until(
                lambda: all(process.is_ready() for process in deployment.list_processes() if process.url)
            )
            with ThreadPoolExecutor(len(run.workspace_actors)) as pool:
                futures = [
                    pool.submit(actors.finish, deployment.count_view_events)
                    for actors in run.workspace_actors
                ]
                run.wait_until(lambda: all(future.done() for future in futures), 3_600)
            histories = [future.result() for future in futures]
        finally:
            for actors in run.workspace_actors:
                actors.close()
    assert all(history.final.sequences for history in histories)
    violations = [violation for history in histories for violation in find_violations(history)]
    return violations, run.fault_counts, sum(len(history.final.sequences) for history in histories)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new directory in which to keep the data and the logs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (options.keep or Path(temporary_directory)).absolute()
        directory.mkdir(exist_ok=True)
        violations, fault_counts, event_count = run_with_faults(
            directory, options.seed, options.faults, options.events
        )
    print(
        f"{fault_counts.total()} faults {dict(fault_counts)}, {event_count:,} events, "
        f"{len(violations)} violations",
        *violations[:20],
        sep="\n",
    )
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
