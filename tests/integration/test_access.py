"""Workspace isolation (G9) on every route in the OpenAPI document, and credential leaks in every output."""

import json
import subprocess
import time
from contextlib import closing
from hashlib import sha256

import httpx
import jwt
import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.support.api_client import (
    BATCH_PATH,
    DELIVERIES_PATH,
    EVENTS_PATH,
    SINGLE_EVENT_PATH,
    STREAM_PATH,
    get_error,
)
from tests.support.factories import (
    generate_id,
    get_lab_path,
    get_snapshot_path,
    make_dataset,
    make_facet,
    make_lab_event,
    make_run_event,
)
from tests.support.processes import UV_SCRIPT
from thalweg_infra.auth.signing_keys import load_signing_keys
from thalweg_infra.clickhouse.accounts import VIEWS
from thalweg_infra.kafka.config import get_consumer_config
from thalweg_schemas.ids import derive_event_id
from thalweg_schemas.records.control import SCOPES
from thalweg_schemas.records.delivery import DeduplicationScope

PUBLIC_PATHS = {"/healthz", "/readyz"}
RUN_ID = generate_id()
WRITE_RUN_ID = generate_id()  # Write routes use another run, so that they keep the snapshot of RUN_ID.
MARKER = "only-in-this-workspace"
ROUTE_PARAMETERS = {
    "/v1/search": {"q": MARKER},
    "/v1/lineage/events": {"runId": RUN_ID},
    "/v1/lineage/graph": {"runId": RUN_ID},
    "/v1/lineage/snapshots": {"runId": RUN_ID},
    STREAM_PATH: {"runId": RUN_ID, "since": "0"},
}


@pytest.fixture(scope="module")
def owner(stack):
    """The administrator of a workspace in which every kind of resource contains MARKER."""
    api = stack.create_workspace()
    api.deliver(
        make_run_event(RUN_ID, job=make_dataset(MARKER, MARKER), inputs=[make_dataset(MARKER)]),
        provider_key=MARKER,
    )
    api.deliver(make_lab_event(actor=MARKER), get_lab_path(RUN_ID))
    api.deliver({"name": MARKER}, get_snapshot_path(RUN_ID), method="PUT")
    api.rejected_delivery_id = api.deliver({"name": MARKER}, provider_key=MARKER)["delivery_id"]
    return api


def list_protected_routes(stack):
    paths = httpx.get(f"{stack.url}/openapi.json").json()["paths"]
    routes = [
        (method.upper(), path)
        for path, methods in paths.items()
        for method in methods
        if path not in PUBLIC_PATHS
    ]
    assert len(routes) >= 20
    return routes


def call_route(stack, owner, route, token, reader=None, **params):
    """Send a request that would succeed for `owner`, with `token`. Return the status code and the body.

    The body of an event stream is None unless `reader`, a client of the streamed workspace, is given.
    """
    method, path = route
    params |= ROUTE_PARAMETERS.get(path, {})
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    url = stack.url + path.format(
        runId=RUN_ID if method == "GET" else WRITE_RUN_ID, id=owner.rejected_delivery_id
    )
    body = None if method == "GET" else [] if path == BATCH_PATH else {}
    with owner.stream(
        method, url, params=params, json=body, auth=lambda request: replace_authorization(request, headers)
    ) as response:
        if not response.headers["content-type"].startswith("text/event-stream"):
            return response.status_code, response.read().decode()
        return response.status_code, read_stream(response, owner, reader) if reader else None


def read_stream(response, owner, reader):
    """Return the text of the stream's stored events, then of its live events while `owner` sends MARKER."""
    lines, received_lines = response.iter_lines(), []
    for _ in ("stored", "live"):
        owner.deliver(make_lab_event(actor=MARKER, operation=generate_id()), get_lab_path(RUN_ID))
        reader.deliver(make_lab_event(actor=(sentinel := generate_id())), get_lab_path(RUN_ID))
        while sentinel not in (line := next(lines)):
            received_lines.append(line)
    return "\n".join(received_lines)


def replace_authorization(request, headers):
    del request.headers["Authorization"]
    request.headers.update(headers)
    return request


def test_every_route_rejects_invalid_tokens(stack, owner):
    valid_token, revoked_token = (
        stack.create_member(owner.workspace, "administrator", scopes=SCOPES).token for _ in range(2)
    )
    stack.run_cli("token", "revoke", revoked_token)
    claims, header = (
        jwt.decode(valid_token, options={"verify_signature": False}),
        jwt.get_unverified_header(valid_token),
    )

    def sign_token(key, algorithm="HS256", **changes):
        return jwt.encode(
            claims | changes, key and jwt.Key.load(key, algorithm), algorithm, {"kid": header["kid"]}
        )

    signing_key = load_signing_keys(stack.settings)[0]
    invalid_tokens = {
        "missing": None,
        "expired": sign_token(signing_key, exp=int(time.time()) - 1),
        "revoked": revoked_token,
        "wrong signing key": sign_token("x" * 64),
        "alg none": sign_token(None, "none"),
        "another algorithm": sign_token(signing_key, "HS512"),
        "forged operator claim": ".".join(
            [*sign_token("x" * 64, operator=True).split(".")[:2], valid_token.split(".")[2]]
        ),
    }
    for route in list_protected_routes(stack):
        assert call_route(stack, owner, route, sign_token(signing_key))[0] in (200, 202), route
        statuses = {name: call_route(stack, owner, route, token)[0] for name, token in invalid_tokens.items()}
        assert statuses == dict.fromkeys(invalid_tokens, 401), route


def test_every_route_requires_scope_and_role(stack, owner):
    tokens_by_scope = {
        scope: stack.create_member(owner.workspace, "administrator", scopes=(scope,)).token
        for scope in SCOPES
    }
    tokens_by_role = {
        role: stack.create_member(owner.workspace, role, scopes=SCOPES).token
        for role in (None, "viewer", "editor")
    }
    for route in list_protected_routes(stack):
        method, path = route
        allowed_scopes, allowed_roles = (
            ({"read"}, {"viewer", "editor"}) if method == "GET" else ({"write"}, {"editor"})
        )
        if path == "/metrics":
            allowed_scopes, allowed_roles = {"metrics"}, set(tokens_by_role)
        elif path == DELIVERIES_PATH + "/{id}":
            allowed_scopes = {"read", "write"}
        elif path.endswith("/raw"):
            allowed_roles = set()
        for tokens, allowed in (tokens_by_scope, allowed_scopes), (tokens_by_role, allowed_roles):
            statuses = {name: call_route(stack, owner, route, token)[0] for name, token in tokens.items()}
            assert {name for name, status in statuses.items() if status in (200, 202)} == allowed, route
            assert all(status == 403 for name, status in statuses.items() if name not in allowed), route


def test_unknown_query_parameter_is_rejected_except_on_specified_routes(stack, owner):
    token = stack.create_member(owner.workspace, "administrator", scopes=SCOPES).token
    exempt_paths = {
        "/metrics",
        "/v1/lineage/events",
        "/v1/runs/{runId}/lineage/events",
        "/v1/runs/{runId}/lineage/workspace",
        STREAM_PATH,
    }
    for method, path in list_protected_routes(stack):
        status, text = call_route(stack, owner, (method, path), token, misspelled="1")
        if method != "GET" or path in exempt_paths:
            assert status in (200, 202), path
        else:
            assert status == (400 if path.startswith("/v1/") else 422), path
            assert "validation_error" in text and "`misspelled`" in text and "`workspace_id`" in text, path


def test_every_read_route_returns_marker_to_same_workspace(stack, owner):
    """Positive control: the isolation test below must not pass merely because a route returns no data."""
    token = stack.create_member(owner.workspace, "administrator", scopes=SCOPES).token
    routes = [route for route in list_protected_routes(stack) if route[0] == "GET"]
    assert ("GET", STREAM_PATH) in routes
    assert [route for route in routes if MARKER not in call_route(stack, owner, route, token, owner)[1]] == []


def test_no_route_leaks_data_of_another_workspace(stack, owner):
    for is_scoped in (True, False):
        other_client = stack.create_workspace()
        if is_scoped:  # A run with the same id takes the queries past the existence check.
            other_client.deliver(make_run_event(RUN_ID))
        token = stack.create_member(
            other_client.workspace, "administrator", scopes=SCOPES, workspace_scoped=is_scoped
        ).token
        for route in sorted(list_protected_routes(stack)):
            status, text = call_route(stack, owner, route, token, workspace_id=owner.workspace)
            assert status == 403 or route[1] == "/metrics", route
            status, authorized_text = call_route(
                stack, owner, route, token, other_client, workspace_id=other_client.workspace
            )
            assert status in (200, 202, 404), route
            text += authorized_text
            assert (
                MARKER not in text and owner.workspace not in text and owner.rejected_delivery_id not in text
            ), route


def test_credential_is_absent_from_pages_stream_topic_views_errors_and_log(stack, api):
    secret = "hunter2-" + generate_id()
    uri = f"postgres://etl:{secret}@db/shop"
    run_facets = {
        "environmentVariables": make_facet(environmentVariables=[{"name": "DB_PASSWORD", "value": secret}]),
        "errorMessage": make_facet(message=f"cannot reach {uri}", programmingLanguage="python"),
        "config": make_facet(**{"database.password": secret, uri: 1}),
        "parent": make_facet(run=5, password=secret),
    }
    dataset = make_dataset("orders", uri, dataSource=make_facet(name=uri, uri=uri))
    event = make_run_event(run_facets=run_facets, inputs=[dataset], outputs=[dataset])
    with api.subscribe() as subscription:
        statuses = [api.deliver(event), api.deliver(event | {"eventType": uri, "eventTime": uri})]
        (streamed_event,) = subscription.read_events(1)
    malformed_bodies = [
        json.dumps(event)[:-1],
        json.dumps(event).replace("}", f', "{uri}": 1, "{uri}": 2}}', 1),
    ]
    error_responses = [api.send_body(body.encode()) for body in malformed_bodies]
    outputs_without_uri = [*statuses, *(response.text for response in error_responses)]
    outputs_without_uri += [api.read("/v1/runs"), api.read("/api/v1/status")]
    # Each of these outputs contains the URI, so it would contain the secret if masking failed.
    masked_uri = uri.replace(secret, "***")
    outputs_with_uri = [
        streamed_event,
        api.get_detail("datasets", "orders", masked_uri),
        [stack.query_view(api, view) for view in VIEWS],
    ]
    outputs_with_uri += [
        api.read(path) for path in (EVENTS_PATH, f"/v1/runs/{event['run']['runId']}", "/v1/namespaces")
    ]
    with closing(Consumer(get_consumer_config(stack.settings, generate_id()))) as consumer:
        consumer.assign([TopicPartition("thalweg.events", stack.get_partition(api), 0)])
        outputs_with_uri.append(
            next(
                message.value().decode()
                for message in iter(lambda: consumer.poll(30), None)
                if message.key() == api.workspace.encode()
            )
        )

    assert [status["state"] for status in statuses] == ["projected", "rejected"]
    assert [get_error(response) for response in error_responses] == [(400, "openlineage_invalid_json")] * 2
    assert secret in api.get(f"{DELIVERIES_PATH}/{statuses[0]['delivery_id']}/raw").text
    assert [output for output in outputs_with_uri if masked_uri not in str(output)] == []
    assert [
        output
        for output in (*outputs_without_uri, *outputs_with_uri, stack.up.output)
        if secret in str(output)
    ] == []


def test_digest_of_masked_delivery_is_hidden_from_non_administrators(stack, api):
    """A digest, or an id derived from one, would let a reader verify guesses of the credential offline."""
    credential = {"config": make_facet(password="hunter2")}
    requests = {
        "plain": (make_run_event(), "event", SINGLE_EVENT_PATH),
        "masked": (make_run_event(run_facets=credential), "event", SINGLE_EVENT_PATH),
        "masked lab event": (make_lab_event(extras=credential), "lab", get_lab_path(RUN_ID)),
        "masked snapshot": (credential, "snapshot", get_snapshot_path(RUN_ID)),
        "partial": ([make_run_event(), credential], "batch", BATCH_PATH),
        "rejected": (credential, "event", SINGLE_EVENT_PATH),
    }
    readers = [stack.create_member(api.workspace, role) for role in ("viewer", "editor")]
    for case, (document, kind, path) in requests.items():
        digest = sha256(body := json.dumps(document).encode())
        status = api.deliver(body, path, method="PUT" if kind == "snapshot" else "POST")
        assert status["state"] == (case if case in ("partial", "rejected") else "projected")
        assert [status["sha256"], api.fetch_all_pages(DELIVERIES_PATH)[0]["sha256"]] == [
            digest.hexdigest()
        ] * 2

        scope = DeduplicationScope(api.workspace, kind, status["run_id"], None, None)
        derived_id = scope.derive_id_from_digest(digest.digest())
        for reader in readers:
            served_deliveries = (
                reader.read(f"{DELIVERIES_PATH}/{status['delivery_id']}"),
                reader.fetch_all_pages(DELIVERIES_PATH)[0],
            )
            expected_digest = digest.hexdigest() if case == "plain" else None
            assert [delivery["sha256"] for delivery in served_deliveries] == [expected_digest] * 2, case
            text = str([served_deliveries, reader.fetch_all_pages()])
            assert derived_id not in text and derive_event_id(derived_id, 0) not in text, case
            assert get_error(reader.get(f"{DELIVERIES_PATH}/{derived_id}")) == (404, "delivery_not_found"), (
                case
            )


def test_logs_are_json_with_request_ids_and_contain_no_secrets(stack, api):
    server = stack.start_server("ingest", "read", THALWEG_LOG_LEVEL="debug", THALWEG_LOG_FORMAT="")
    client = stack.create_client(api.token, url=server.url)
    responses = [
        client.send_body(make_run_event()),
        client.send_body(b"{"),
        client.get(f"/v1/runs/{api.token}", params={"token": api.token}),
        client.get(f"/{api.token}%0Aforged"),
        stack.create_client(api.token[:-4], url=server.url).get(EVENTS_PATH),
    ]
    server.stop()

    entries_by_request_id = {
        entry.get("request_id"): entry for entry in map(json.loads, server.output.splitlines())
    }
    entries = [entries_by_request_id[response.headers["X-Request-ID"]] for response in responses]
    assert [(entry["status"], entry.get("route")) for entry in entries] == [
        (202, "/api/v1/lineage"),
        (400, "/api/v1/lineage"),
        (400, "/v1/runs/{runId}"),
        (404, None),
        (401, EVENTS_PATH),
    ]
    assert responses[1].json()["detail"]["request_id"] == responses[1].headers["X-Request-ID"]
    settings = stack.settings
    log_files = [path for path in stack.data_dir.glob("*/*.log") if path.is_file()]
    local_servers = {name for name in ("kafka", "clickhouse") if (stack.data_dir / name).exists()}
    assert {path.parent.name for path in log_files} >= local_servers
    logs = server.output + "".join(path.read_text() for path in log_files)
    logs += stack.up.output.partition("Thalweg is ready")[2]
    for secret in (
        api.token.split(".")[2][:20],
        *load_signing_keys(settings),
        settings.kafka_password,
        settings.clickhouse_password,
    ):
        assert not secret or secret not in logs


@pytest.mark.timeout(300)
def test_schemathesis_finds_no_server_error(stack, api, tmp_path):
    token = stack.create_member(api.workspace, "administrator", scopes=SCOPES).token
    api.deliver(make_run_event())
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\nworkspace_id = "{api.workspace}"\nwait = 0\n')
    command = [UV_SCRIPT, "tool", "run", "schemathesis@4.32.5", "run", f"{stack.url}/openapi.json"]
    command += [
        "--header",
        f"Authorization: Bearer {token}",
        "--exclude-path",
        f"{EVENTS_PATH}/stream",
        "--seed",
        "1",
    ]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--max-examples", "15"]
    result = subprocess.run(
        [*command, "--phases", "coverage,fuzzing"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-6_000:]
    assert api.count(DELIVERIES_PATH) > 10
