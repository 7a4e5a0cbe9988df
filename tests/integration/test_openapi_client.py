"""A client that openapi-python-client generates from /openapi.json covers every route, and works."""

import json
import os
import subprocess

import httpx
import pytest

from tests.support.environments import create_environment
from tests.support.factories import generate_id, make_lab_event, make_run_event

GENERATOR_REQUIREMENT = "openapi-python-client==0.29.1"  # conflicts with the dev dependencies
PACKAGE_NAME = "thalweg_client"

# Runs in the generator's environment. Each response is parsed into a generated model, then printed.
CLIENT_SCRIPT = """
import json, sys
from uuid import UUID

from thalweg_client import AuthenticatedClient, models
from thalweg_client.api.deliveries import delivery_status_api_v1_deliveries_id_get as get_delivery
from thalweg_client.api.events import list_events_v1_lineage_events_get as list_events
from thalweg_client.api.ingest import send_batch_api_v1_lineage_batch_post as send_batch
from thalweg_client.api.ingest import send_event_api_v1_lineage_post as send_event
from thalweg_client.api.ingest import send_lab_v_1_runs_run_id_lineage_events_post as send_lab

inputs = json.load(sys.stdin)
client = AuthenticatedClient(inputs["url"], inputs["token"], raise_on_unexpected_status=True)
to_body = models.SendEventApiV1LineagePostBody.from_dict
results = {
    "single": send_event.sync(client=client, body=to_body(inputs["single"]), idempotency_key="key"),
    "conflict": send_event.sync(client=client, body=to_body(inputs["batch"][0]), idempotency_key="key"),
    "batch": send_batch.sync(client=client, body=inputs["batch"]),
    "lab": send_lab.sync(UUID(inputs["run_id"]), client=client, body=inputs["lab"]),
}
for name in ("lab", "batch"):
    results[f"{name}_status"] = get_delivery.sync(UUID(results[name].delivery_id), client=client, wait=30)
results["page"] = list_events.sync(client=client, field_take=2)
json.dump({name: [type(result).__name__, result.to_dict()] for name, result in results.items()}, sys.stdout)
"""


@pytest.fixture(scope="module")
def bin_directory():
    return create_environment(GENERATOR_REQUIREMENT) / "bin"


@pytest.fixture(scope="module")
def document(stack):
    return httpx.get(f"{stack.url}/openapi.json").json()


@pytest.fixture(scope="module")
def client_directory(bin_directory, document, tmp_path_factory):
    """Generate the client, and fail on any warning."""
    directory = tmp_path_factory.mktemp("openapi_client")
    (directory / "openapi.json").write_text(json.dumps(document))
    options = ["--path=openapi.json", f"--output-path={PACKAGE_NAME}", "--meta=none", "--fail-on-warning"]
    result = subprocess.run(
        [bin_directory / "openapi-python-client", "generate", *options],
        cwd=directory,
        env=os.environ | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"},  # it runs its ruff
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return directory


def normalize_name(name):
    return name.replace("_", "").lower()


def test_generated_client_has_module_for_every_operation(document, client_directory):
    operation_ids = [
        operation["operationId"] for path in document["paths"].values() for operation in path.values()
    ]
    module_paths = (client_directory / PACKAGE_NAME / "api").glob("*/[!_]*.py")
    assert operation_ids
    assert sorted(normalize_name(path.stem) for path in module_paths) == sorted(
        map(normalize_name, operation_ids)
    )


def test_schema_names_do_not_collide(document):
    # msgspec qualifies colliding class names with their module, which breaks `documented_as` references.
    assert [name for name in document["components"]["schemas"] if not name.isalnum()] == []


def test_generated_client_sends_and_reads_events(api, bin_directory, client_directory):
    inputs = {
        "url": str(api.base_url),
        "token": api.token,
        "run_id": generate_id(),
        "single": make_run_event(),
        "batch": [make_run_event(), make_run_event(without=["job", "run"])],
        "lab": [make_lab_event()],
    }
    result = subprocess.run(
        [bin_directory / "python", "-c", CLIENT_SCRIPT],
        cwd=client_directory,
        input=json.dumps(inputs),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    results = json.loads(result.stdout)
    responses = {name: response for name, (_, response) in results.items()}

    assert {name: model_name for name, (model_name, _) in results.items()} == {
        "single": "Receipt",
        "conflict": "ErrorEnvelope",
        "batch": "BatchReceipt",
        "lab": "Receipt",
        "lab_status": "DeliveryStatus",
        "batch_status": "DeliveryStatus",
        "page": "EventPage",
    }
    assert responses["conflict"]["detail"]["delivery_id"] == responses["single"]["delivery_id"]
    assert responses["batch"]["summary"]["received"] == 2
    assert responses["lab_status"]["state"] == "projected"
    assert [(error["index"], error["code"]) for error in responses["batch_status"]["errors"]] == [
        (1, "unknown_event_kind")
    ]
    assert responses["page"] == api.read("/v1/lineage/events", _take=2)
    assert responses["page"]["pagination"]["totalCount"] == 3
