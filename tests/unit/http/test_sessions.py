import pytest

from tests.support.api_client import get_error
from thalweg_infra.auth.tokens import SIGN_IN_SCOPE
from thalweg_schemas.records.control import Revocation

UI_HEADERS = {"Thalweg-UI": "1", "Sec-Fetch-Site": "same-origin"}
UNAUTHORIZED = (401, "unauthorized")


@pytest.fixture
def sign_in_response(client, create_headers):
    return client.post("/ui/session", headers=create_headers(id="token-1") | UI_HEADERS)


def test_sign_in_returns_session_and_sets_encrypted_cookie(client, create_headers):
    headers = create_headers()
    response = client.post("/ui/session", headers=headers | UI_HEADERS)
    assert response.text == (
        '{"user":"editor","scopes":["read","write"],"workspaces":[{"name":"lab","role":"editor"}]}'
    )
    cookie = response.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "Secure" not in cookie
    assert headers["Authorization"].split(".")[1] not in cookie


def test_https_origin_gets_secure_cookie(client, create_headers):
    headers = create_headers() | UI_HEADERS | {"Origin": "https://thalweg.example"}
    assert "; Secure" in client.post("/ui/session", headers=headers).headers["Set-Cookie"]


def test_token_too_large_for_cookie_is_rejected(client, create_headers):
    response = client.post("/ui/session", headers=create_headers(provider="p" * 4_000) | UI_HEADERS)
    assert get_error(response) == (422, "validation_error")


def test_sign_in_without_ui_header_is_unauthorized(client, create_headers):
    assert get_error(client.post("/ui/session", headers=create_headers())) == UNAUTHORIZED


def test_cookie_authenticates_same_origin_requests(client, sign_in_response):
    assert client.get("/workspace").json() == {"name": "lab"}
    assert client.post("/workspace", headers=UI_HEADERS).json() == {"name": "lab"}


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("POST", {"Sec-Fetch-Site": "same-origin"}),
        ("POST", UI_HEADERS | {"Sec-Fetch-Site": "same-site"}),
        ("GET", {"Sec-Fetch-Site": "same-site"}),
        ("GET", {"Sec-Fetch-Site": "cross-site"}),
    ],
)
def test_cookie_is_unauthorized_without_csrf_protection(client, sign_in_response, method, headers):
    assert get_error(client.request(method, "/workspace", headers=headers)) == UNAUTHORIZED


def test_authorization_header_takes_precedence_over_cookie(client, sign_in_response):
    assert get_error(client.get("/workspace", headers={"Authorization": "Bearer invalid"})) == UNAUTHORIZED


def test_cookie_value_is_not_a_bearer_token(client, sign_in_response):
    (ciphertext,) = sign_in_response.cookies.values()
    assert (
        get_error(client.get("/workspace", headers={"Authorization": f"Bearer {ciphertext}"})) == UNAUTHORIZED
    )


def test_truncated_cookie_is_unauthorized(client, sign_in_response):
    ((name, ciphertext),) = sign_in_response.cookies.items()
    assert (
        get_error(client.get("/workspace", headers={"Cookie": f"{name}={ciphertext[:-8]}"})) == UNAUTHORIZED
    )


def test_revocation_ends_session(client, control, sign_in_response):
    control.state.apply(Revocation("token-1"))
    assert get_error(client.get("/workspace")) == UNAUTHORIZED


def test_sign_out_deletes_cookie_without_revoking_api_token(client, control, sign_in_response):
    assert client.delete("/ui/session", headers=UI_HEADERS).json() == {}
    assert get_error(client.get("/ui/session")) == UNAUTHORIZED
    assert not control.state.revoked_token_ids


def test_sign_in_link_works_once_and_sign_out_revokes_its_session(client, control, create_headers):
    headers = create_headers(workspace=None, operator=True, scopes=(SIGN_IN_SCOPE,)) | UI_HEADERS
    assert client.post("/ui/session", headers=headers).json()["scopes"] == ["read", "write"]
    assert get_error(client.post("/ui/session", headers=headers)) == UNAUTHORIZED
    client.delete("/ui/session", headers=UI_HEADERS)
    (session_token_id,) = control.state.tokens
    assert session_token_id in control.state.revoked_token_ids
