"""G8 when ClickHouse rejects the rows of one delivery: the stall is reported, isolated and resolvable."""

import shutil
from contextlib import contextmanager

import httpx
import psutil
import pytest

from tests.support.api_client import BATCH_PATH, DELIVERIES_PATH
from tests.support.factories import make_job_run_event, make_run_event
from tests.support.processes import assert_command_failed, suspend_process
from tests.support.waiting import wait_until


@contextmanager
def reject_inserts(stack, table, condition):
    stack.run_sql(f"ALTER TABLE {table} ADD CONSTRAINT refuse CHECK NOT ({condition})")
    try:
        yield
    finally:
        stack.run_sql(f"ALTER TABLE {table} DROP CONSTRAINT refuse")


def get_projector_readiness(stack):
    (address,) = [
        connection.laddr
        for connection in stack.get_child("projector").net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    return httpx.get(f"http://127.0.0.1:{address.port}/readyz")


def get_stall(api):
    return api.read("/api/v1/status")["stall"]


def test_failed_insert_stalls_only_its_partition_and_reports_cause(stack, api):
    other_api = stack.create_workspace()
    scraper = stack.create_member(api.workspace, "viewer", scopes=("metrics",))
    with reject_inserts(stack, "node_log", "name = 'refused'"):
        with suspend_process(stack.get_child("projector")):  # Puts all the deliveries in one batch.
            receipts = [
                api.send_body(make_job_run_event("refused" if index == 11 else f"job{index}"))
                for index in range(20)
            ]
            other_api.send_body(make_run_event())
        delivery_id = receipts[11].json()["delivery_id"]

        stall = wait_until(lambda: get_stall(api))
        summary = stall["message"]
        assert "469 (VIOLATED_CONSTRAINT)" in summary
        assert "refuse" not in summary  # The server's message can contain row values, so it is only logged.
        assert stall == {"reason": "query_error", "message": summary, "delivery_id": delivery_id}
        assert api.count() == 11
        assert all(other_api.deliver(make_run_event())["state"] == "projected" for _ in range(5))
        assert (other_api.count(), get_stall(other_api)) == (6, None)

        readiness, status = (
            get_projector_readiness(stack),
            stack.run_cli("status", *api.cli_flags, check=False),
        )
        assert (readiness.status_code, summary in readiness.text) == (503, True)
        assert status.returncode == 1
        assert f"at delivery {delivery_id}" in status.stdout and summary in status.stdout
        series = f'thalweg_projector_stalled{{partition="{stack.get_partition(api)}",reason="query_error"}} 1'
        assert series in scraper.get("/metrics").text
        assert f"Cannot commit delivery {delivery_id}" in stack.up.output
        assert "Constraint `refuse`" in stack.up.output

    api.wait_for_delivery(receipts[-1])
    assert (api.count(), api.count("/v1/runs"), api.count("/v1/jobs"), get_stall(api)) == (20, 20, 20, None)
    wait_until(lambda: get_projector_readiness(stack).is_success)


def test_transient_error_or_hung_projector_is_reported_after_timeout(stack, api):
    stack.run_sql("ALTER TABLE snapshot_log MODIFY SETTING parts_to_throw_insert = 1")
    path = f"/v1/runs/{make_run_event()['run']['runId']}/lineage/workspace"
    api.deliver({}, path, method="PUT")
    receipt = api.send_body({}, path, method="PUT")

    stall = wait_until(lambda: get_stall(api), 60)
    assert stall["reason"] == "dependency_unavailable"
    assert "Cannot write to snapshot_log" in stall["message"] and "252 (TOO_MANY_PARTS)" in stall["message"]
    assert get_projector_readiness(stack).status_code == 503
    with suspend_process(stack.get_child("projector")):
        wait_until(lambda: get_stall(api)["reason"] == "no_projector", 60)

    stack.run_sql("ALTER TABLE snapshot_log RESET SETTING parts_to_throw_insert")
    wait_until(
        lambda: api.read(f"{DELIVERIES_PATH}/{receipt.json()['delivery_id']}")["state"] == "projected", 60
    )


@pytest.mark.timeout(300)
def test_rejected_delivery_leaves_no_rows_and_replay_gives_same_result(dedicated_stack):
    stack, api = dedicated_stack, dedicated_stack.create_workspace()
    start_event = make_job_run_event("kept", ["a"], event_type="START")
    shared_event = make_job_run_event("shared", ["s"])
    fail_event = make_job_run_event(
        "kept", ["a"], ["refused"], run=start_event["run"]["runId"], event_type="FAIL", minute=1
    )
    projected_id = api.deliver(start_event)["delivery_id"]

    def reject_delivery(delivery_id):
        arguments = delivery_id, "--workspace", api.workspace, "--reason", "ticket 7"
        return stack.run_cli("delivery", "reject", *arguments, check=False)

    def read_workspace():
        statuses = [
            api.read(f"{DELIVERIES_PATH}/{row['delivery_id']}")
            for row in api.fetch_all_pages(DELIVERIES_PATH)
        ]
        pages = [
            api.fetch_all_pages(f"/v1/{name}") for name in ("lineage/events", "runs", "jobs", "datasets")
        ]
        return (
            statuses,
            pages,
            api.fetch_all_pages(runId=start_event["run"]["runId"]),
            stack.query_view(api, "events"),
        )

    with reject_inserts(stack, "node_log", "name = 'refused'"):
        delivery_id = api.send_body([fail_event, shared_event], BATCH_PATH).json()["delivery_id"]
        last_receipt = api.send_body([make_job_run_event("later"), shared_event], BATCH_PATH)
        assert wait_until(lambda: get_stall(api))["delivery_id"] == delivery_id
        assert_command_failed(reject_delivery(projected_id), "is not waiting")
        result = reject_delivery(delivery_id)
        assert (result.returncode, f"Rejected delivery {delivery_id}" in result.stdout) == (0, True)
        assert api.wait_for_delivery(last_receipt)["projected_item_count"] == 2

    statuses, (events, runs, _, datasets), run_events, _ = expected = read_workspace()
    assert [error["message"] for error in statuses[1]["errors"]] == [
        "The operator rejected this delivery: ticket 7"
    ] * 2
    assert [event["extras"]["job"]["name"] for event in events] == ["kept", "later", "shared"]
    assert {run["job"]["name"]: run["state"] for run in runs} == {
        "kept": "RUNNING",
        "later": "COMPLETE",
        "shared": "COMPLETE",
    }
    assert ([node["name"] for node in datasets], len(run_events)) == (["a", "s"], 1)
    assert api.read(f"{DELIVERIES_PATH}/{delivery_id}/raw") == [fail_event, shared_event]
    assert [delivery_id, "rejected"] in [
        row.split()[2:4] for row in stack.run_cli("delivery", "rejections").stdout.splitlines()
    ]
    assert f"Rejected delivery {delivery_id}" in stack.up.output

    stack.up.stop()
    for name in ("clickhouse", "ledgers"):
        shutil.rmtree(stack.data_dir / name)
    stack.start()
    wait_until(lambda: api.count(DELIVERIES_PATH, state="accepted") == 0)
    assert read_workspace() == expected
