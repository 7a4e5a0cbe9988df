"""A short run of the fault harness, and a test that its checker detects violations."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.fault_harness.actors import Actors
from tests.fault_harness.checker import find_violations
from tests.fault_harness.faults import FAULTS
from tests.fault_harness.run import run_with_faults
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from thalweg_infra.auth.tokens import create_token
from thalweg_schemas.records.control import Membership

GUARANTEES = ["G1", "G2", "G3", "G4", "G5", "G6"]
BUG_FREE_WORKSPACE = "sound"


@pytest.mark.timeout(500)
def test_each_fault_type_causes_no_violation(tmp_path):
    violations, fault_counts, _ = run_with_faults(
        tmp_path, seed=1, fault_count=len(FAULTS), event_count=10_000
    )
    assert violations == []
    assert fault_counts.keys() == FAULTS.keys()


def test_checker_detects_injected_bug_for_each_guarantee(tmp_path):
    async def create_workspaces(control):
        workspaces = {}
        for name in [BUG_FREE_WORKSPACE, *GUARANTEES]:
            await control.create_workspace(name)
            await control.write(Membership(name, "owner", "editor"))
            token = await control.issue_token(create_token("owner", name, ("read", "write"), 3_600))
            workspaces[name] = control.state.workspaces[name], token
        return workspaces

    def find_violated_guarantees(actors):
        try:
            wait_until(lambda: len(actors.history.attempts) > 100, 90)
            history = actors.finish(
                lambda name: int(stack.run_sql(f"SELECT count() FROM events WHERE workspace = '{name}'")), 30
            )
        finally:
            actors.close()
        return {guarantee for guarantee, _ in find_violations(history)}

    with Stack(tmp_path, PYTHONPATH=str(Path(__file__).parents[1] / "fault_harness" / "planted")) as stack:
        urls, workspaces = [stack.url], stack.with_control_plane(create_workspaces)
        workspace_actors = [
            Actors(stack.settings, *workspace_and_token, urls, urls, 1, 500)
            for workspace_and_token in workspaces.values()
        ]
        with ThreadPoolExecutor(len(workspace_actors)) as pool:
            violations = dict(
                zip(workspaces, pool.map(find_violated_guarantees, workspace_actors), strict=True)
            )

    assert violations[BUG_FREE_WORKSPACE] == set()
    assert [name for name in GUARANTEES if name in violations[name]] == GUARANTEES
