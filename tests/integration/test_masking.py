"""Credential masking as a viewer sees it, and the commands for workspace masking rules."""

import json

from tests.support.factories import (
    generate_id,
    get_lab_path,
    get_snapshot_path,
    make_dataset,
    make_facet,
    make_lab_event,
    make_run_event,
)

SECRET = "hunter2"


def get_masked_pointers(status):
    return [warning["pointer"] for warning in status["warnings"] if warning["code"] == "credential_masked"]


def test_viewer_reads_masked_lab_event_and_snapshot(stack, api):
    viewer, run_id = stack.create_member(api.workspace, "viewer"), generate_id()
    status = api.deliver(
        make_lab_event(extras={"password": SECRET, "qc_pass": "false"}), get_lab_path(run_id)
    )
    assert get_masked_pointers(status) == ["/extras/password"]
    labware = {"source": {"barcode": "P-1"}}
    snapshot = {"lims": {"api_key": SECRET}, "labware_context": labware}
    status = api.deliver(snapshot, get_snapshot_path(run_id), method="PUT")
    assert get_masked_pointers(status) == ["/lims/api_key"]

    (event,) = viewer.fetch_all_pages()
    assert event["extras"] == {"password": "***", "qc_pass": "false"}
    served_snapshot = json.dumps(viewer.read(get_snapshot_path(run_id)))
    assert '{"api_key": "***"}' in served_snapshot and "P-1" in served_snapshot
    assert SECRET not in served_snapshot


def test_masking_keeps_signed_urls_distinct_and_merges_rotated_passwords(stack, api):
    for version in (1, 2):
        signed_url_dataset = make_dataset(f"https://files/export?sig={SECRET}{version}", "web")
        table_dataset = make_dataset("orders", f"postgres://app:{SECRET}{version}@db")
        api.deliver(make_run_event(inputs=[signed_url_dataset], outputs=[table_dataset]))

    datasets = stack.create_member(api.workspace, "viewer").fetch_all_pages("/v1/datasets")
    assert sorted(dataset["namespace"] for dataset in datasets) == ["postgres://app:***@db", "web", "web"]
    assert SECRET not in json.dumps(datasets)


def test_workspace_rules_apply_only_to_later_deliveries_of_same_workspace(stack, api):
    def deliver_facet(client):
        client.deliver(
            make_run_event(run_facets={"custom": make_facet(doorPin="4711", log="badge B-42 scanned")})
        )
        served_facet = client.fetch_all_pages()[-1]["extras"]["run"]["facets"]["custom"]
        return served_facet["doorPin"], served_facet["log"]

    def list_rules():
        output = stack.run_cli("masking", "list", "--workspace", api.workspace).stdout
        return [line.split()[1:] for line in output.splitlines()[1:]]

    unmasked = deliver_facet(api)
    assert unmasked == ("4711", "badge B-42 scanned")
    stack.run_cli(
        "masking", "set", "--workspace", api.workspace, "--name", "door_pin", "--pattern", r"B-(\d+)"
    )
    assert list_rules() == [["name", "door_pin"], ["pattern", r"B-(\d+)"]]
    assert deliver_facet(api) == ("***", "badge B-*** scanned")
    assert deliver_facet(stack.create_workspace()) == unmasked

    stack.run_cli("masking", "set", "--workspace", api.workspace)
    assert list_rules() == []
    assert deliver_facet(api) == unmasked


def test_masking_set_rejects_invalid_pattern_and_unknown_workspace(stack, api):
    result = stack.run_cli(
        "masking", "set", "--workspace", api.workspace, "--pattern", "(?<=a)b", check=False
    )
    assert result.returncode != 0 and "not valid RE2" in result.stderr
    result = stack.run_cli("masking", "set", "--workspace", "missing", "--name", "pin", check=False)
    assert result.returncode != 0 and "no workspace missing" in result.stderr
