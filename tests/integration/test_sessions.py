"""Browser session cookies, tested over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.api_client import DELIVERIES_PATH, EVENTS_PATH, SINGLE_EVENT_PATH, get_error
from tests.support.factories import make_run_event

SESSION = "/ui/session"
UI_HEADERS = {"Thalweg-UI": "1"}


@pytest.fixture
def browser(stack):
    with httpx.Client(base_url=stack.url) as client:
        yield client


def sign_in(browser, token, **headers):
    return browser.post(SESSION, headers=UI_HEADERS | {"Authorization": f"Bearer {token}"} | headers)


def test_session_cookie_has_token_read_access_and_cannot_ingest(stack, api, browser):
    rejected_delivery_id = api.deliver({})["delivery_id"]
    response = sign_in(browser, api.token)
    assert response.json()["workspaces"] == [{"name": api.workspace, "role": "administrator"}]
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and api.token.split(".")[1] not in cookie

    assert browser.get(EVENTS_PATH).status_code == 200
    response = browser.get(EVENTS_PATH, params={"workspace_id": "default"})
    assert get_error(response) == (403, "workspace_token_mismatch")
    assert get_error(browser.post(SINGLE_EVENT_PATH, json=make_run_event(), headers=UI_HEADERS)) == (
        401,
        "unauthorized",
    )
    assert get_error(browser.get(EVENTS_PATH, headers={"Sec-Fetch-Site": "same-site"})) == (
        401,
        "unauthorized",
    )
    resubmit_path = f"{DELIVERIES_PATH}/{rejected_delivery_id}/resubmit"
    assert [browser.post(resubmit_path, headers=headers).status_code for headers in ({}, UI_HEADERS)] == [
        401,
        202,
    ]
    (cookie_name,) = browser.cookies
    response = httpx.get(stack.url + EVENTS_PATH, headers={"Cookie": f"{cookie_name}={api.token}"})
    assert get_error(response) == (401, "unauthorized")

    stack.run_cli("token", "revoke", api.token)
    assert get_error(browser.get(EVENTS_PATH)) == (401, "unauthorized")


def test_cookie_is_secure_behind_tls_and_sign_in_requires_read_scope(stack, api, browser):
    assert "Secure" in sign_in(browser, api.token, Origin="https://example.com").headers["set-cookie"]
    writer = stack.create_member(api.workspace, "editor", scopes=("write",))
    assert get_error(sign_in(browser, writer.token)) == (403, "insufficient_scope")


def test_sign_in_link_is_single_use_and_grants_no_api_access(stack, browser):
    url, _, token = stack.run_cli("link").stdout.strip().partition("#")
    assert url == f"{stack.url}/ui/"
    response = stack.create_client(token).get(EVENTS_PATH, params={"workspace_id": "default"})
    assert get_error(response) == (403, "insufficient_scope")

    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda _: sign_in(browser, token), range(6)))
    assert sorted(response.status_code for response in responses) == [200, *[401] * 5]
    assert browser.get(SESSION).json()["user"] == "operator"

    replayed_headers = {"Cookie": browser.build_request("GET", SESSION).headers["cookie"]}
    browser.delete(SESSION, headers=UI_HEADERS)
    assert dict(browser.cookies) == {}
    assert get_error(browser.get(SESSION, headers=replayed_headers)) == (401, "unauthorized")


def test_layout_requires_token_and_valid_graph(stack, api):
    response = httpx.post(f"{stack.url}/ui/layout", json={"count": 1, "edges": []})
    assert get_error(response) == (401, "unauthorized")
    for graph in (
        {"count": 1, "edges": [[0, 1]]},
        {"count": 10**6, "edges": []},
        [],
        {"count": 2, "edges": [[0, 1]] * 99_999},
    ):
        assert get_error(api.post("/ui/layout", json=graph)) == (422, "validation_error")
