import time
from types import SimpleNamespace

import pytest

from tests.support.api_client import get_error
from thalweg_http import authorization
from thalweg_infra.auth.tokens import create_operator_token, create_token
from thalweg_infra.auth.verifier import TokenVerifier
from thalweg_schemas.records.control import Membership, Revocation

UNAUTHORIZED = (401, "unauthorized")
INSUFFICIENT_ROLE = (403, "insufficient_workspace_role")


@pytest.mark.parametrize(
    ("user", "method"),
    [
        ("viewer", "GET"),
        ("editor", "GET"),
        ("editor", "POST"),
        ("administrator", "GET"),
        ("administrator", "POST"),
    ],
)
def test_sufficient_role_is_authorized(client, create_headers, user, method):
    response = client.request(method, "/workspace", headers=create_headers(user=user))
    assert (response.status_code, response.json()) == (200, {"name": "lab"})


@pytest.mark.parametrize(("user", "method"), [("viewer", "POST"), ("nonmember", "GET")])
def test_insufficient_role_is_forbidden(client, create_headers, user, method):
    response = client.request(method, "/workspace", headers=create_headers(user=user))
    assert get_error(response) == INSUFFICIENT_ROLE


@pytest.mark.parametrize(
    ("scope", "method", "path"),
    [("write", "GET", "/workspace"), ("read", "POST", "/workspace"), ("read", "GET", "/metrics")],
)
def test_missing_scope_is_forbidden_for_administrator(client, create_headers, scope, method, path):
    response = client.request(method, path, headers=create_headers(user="administrator", scopes=(scope,)))
    assert get_error(response) == (403, "insufficient_scope")


@pytest.mark.parametrize("header", [None, "Bearer", "Basic dXNlcjpwYXNz", "Bearer not-a-jwt"])
def test_missing_or_malformed_token_is_unauthorized(client, header):
    response = client.get("/workspace", headers={"Authorization": header} if header else {})
    assert get_error(response) == UNAUTHORIZED
    assert response.headers["WWW-Authenticate"] == "Bearer"


def test_token_signed_with_unknown_key_is_unauthorized(client, create_headers):
    assert get_error(client.get("/workspace", headers=create_headers(key="x" * 32))) == UNAUTHORIZED


def test_scoped_token_is_forbidden_in_other_workspace_despite_role(client, control, create_headers):
    control.state.apply(Membership("other", "editor", "administrator"))
    response = client.get("/workspace?workspace_id=other", headers=create_headers())
    assert get_error(response) == (403, "workspace_token_mismatch")


def test_unscoped_token_requires_workspace_id(client, create_headers):
    headers = create_headers(workspace=None)
    assert get_error(client.get("/workspace", headers=headers)) == (422, "openlineage_workspace_required")
    assert client.get("/workspace?workspace_id=lab", headers=headers).json() == {"name": "lab"}


def test_missing_workspace_is_indistinguishable_from_missing_role(client, create_headers):
    headers = create_headers(workspace=None)
    responses = [
        client.get(f"/workspace?workspace_id={name}", headers=headers) for name in ("other", "missing")
    ]
    assert [get_error(response) for response in responses] == [INSUFFICIENT_ROLE] * 2
    assert len({response.json()["detail"]["message"] for response in responses}) == 1


def test_operator_is_authorized_in_every_existing_workspace(client, create_headers):
    headers = create_headers(user="operator", workspace=None, operator=True)
    assert client.post("/workspace?workspace_id=other", headers=headers).json() == {"name": "other"}
    assert get_error(client.get("/workspace?workspace_id=missing", headers=headers)) == INSUFFICIENT_ROLE


def test_get_roles_lists_only_accessible_workspaces(context, control):
    control.state.apply(Membership("other", "editor", "viewer"))
    get_roles = context.authorizer.get_roles
    assert get_roles(create_token("editor", None, ("read",), 60)) == {"lab": "editor", "other": "viewer"}
    assert get_roles(create_token("editor", "other", ("read",), 60)) == {"other": "viewer"}
    assert get_roles(create_token("viewer", "other", ("read",), 60)) == {}
    assert get_roles(create_operator_token()) == {"lab": "administrator", "other": "administrator"}


def test_expired_token_is_unauthorized(client, create_headers):
    headers = create_headers(expires_at=int(time.time()) - 60)
    assert get_error(client.get("/workspace", headers=headers)) == UNAUTHORIZED


def test_cached_token_is_unauthorized_after_expiry(client, create_headers, monkeypatch):
    expires_at = int(time.time()) + 60
    headers = create_headers(expires_at=expires_at)
    assert client.get("/workspace", headers=headers).status_code == 200
    monkeypatch.setattr(authorization, "time", SimpleNamespace(time=lambda: expires_at))
    assert get_error(client.get("/workspace", headers=headers)) == UNAUTHORIZED


def test_cached_token_is_unauthorized_after_revocation(client, control, create_headers):
    headers = create_headers(id="token-1")
    assert client.get("/workspace", headers=headers).status_code == 200
    control.state.apply(Revocation("token-1"))
    assert get_error(client.get("/workspace", headers=headers)) == UNAUTHORIZED


def test_cached_token_is_unauthorized_after_key_retirement(client, create_headers, monkeypatch):
    headers = create_headers()
    assert client.get("/workspace", headers=headers).status_code == 200
    monkeypatch.setattr(TokenVerifier, "has_trusted_key", lambda *_: False)
    assert get_error(client.get("/workspace", headers=headers)) == UNAUTHORIZED


def test_removed_member_is_forbidden(client, control, create_headers):
    control.state.apply(Membership("lab", "editor", None))
    assert get_error(client.get("/workspace", headers=create_headers())) == INSUFFICIENT_ROLE


def test_newly_granted_role_is_authorized_after_catch_up(client, control, create_headers):
    control.unread_records.append(Membership("lab", "new-member", "viewer"))
    assert client.get("/workspace", headers=create_headers(user="new-member")).status_code == 200


def test_failed_catch_up_keeps_missing_role_forbidden(client, control, create_headers):
    control.is_reachable = False
    assert get_error(client.get("/workspace", headers=create_headers(user="nonmember"))) == INSUFFICIENT_ROLE


def test_stale_control_plane_makes_server_unavailable_but_alive(client, control, create_headers):
    assert client.get("/readyz").json() == {"status": "ready"}
    control.is_synchronized = False
    assert get_error(client.get("/workspace", headers=create_headers())) == (503, "service_unavailable")
    assert get_error(client.get("/readyz")) == (503, "service_unavailable")
    assert client.get("/healthz").json() == {"status": "ok"}
