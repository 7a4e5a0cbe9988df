"""Single sign-on with tokens of an OpenID Connect provider, and rotation of Thalweg's signing key."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.support.api_client import EVENTS_PATH, get_error
from tests.support.factories import generate_id, make_run_event
from tests.support.waiting import wait_until
from thalweg_infra.auth.signing_keys import load_signing_keys
from thalweg_schemas.records.control import Membership

PRIVATE_KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
}
SYMMETRIC_KEY = "a published symmetric key, long enough for HS256"


class FakeOidcProvider(ThreadingHTTPServer):
    """Serves the discovery document and the JWKS. The `kid` of each key is the name of its algorithm."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), OidcRequestHandler)
        self.issuer = f"http://127.0.0.1:{self.server_port}/realm"
        self.published_key_ids, self.is_down, self.jwks_fetch_count = ["RS256"], False, 0

    def issue_token(self, algorithm="RS256", key=None, kid=None, **claims):
        claims = {"iss": self.issuer, "aud": "thalweg", "sub": "u-1", "exp": time.time() + 300} | claims
        present_claims = {name: value for name, value in claims.items() if value is not None}
        key = None if algorithm == "none" else jwt.Key.load(key or PRIVATE_KEYS[algorithm], algorithm)
        return jwt.encode(
            present_claims | {"nonce": generate_id()}, key, algorithm, {"kid": kid or algorithm}
        )


class OidcRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        document = {"issuer": provider.issuer, "jwks_uri": f"{provider.issuer}/keys"}
        if self.path == "/realm/keys":
            provider.jwks_fetch_count += 1
            public_keys = {
                key_id: PRIVATE_KEYS[key_id].public_key() for key_id in provider.published_key_ids
            } | {"HS256": SYMMETRIC_KEY}
            keys = [
                jwt.get_algorithm_by_name(key_id).to_jwk(key, as_dict=True) | {"kid": key_id}
                for key_id, key in public_keys.items()
            ]
            document = {"keys": keys}
        self.send_response(500 if provider.is_down else 200)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def provider():
    with FakeOidcProvider() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def create_oidc_client(stack, provider):
    """A factory for clients of a server that trusts `provider`, in a workspace where u-1 is an editor."""
    server = stack.start_server(
        "ingest", "read", THALWEG_OIDC_ISSUER=provider.issuer, THALWEG_OIDC_AUDIENCE="thalweg"
    )
    api = stack.create_workspace()
    stack.with_control_plane(lambda control: control.write(Membership(api.workspace, "oidc:u-1", "editor")))

    def create_client(token):
        client = stack.create_client(token, api.workspace, url=server.url)
        client.params = {"workspace_id": api.workspace}
        return client

    create_client.api_token_client = create_client(api.token)
    yield create_client
    server.stop()


def test_oidc_token_has_user_role_until_revoked(stack, provider, create_oidc_client):
    user_client = create_oidc_client(provider.issue_token())
    assert user_client.post("/api/v1/lineage", json=make_run_event()).status_code == 202
    assert [
        client.get(EVENTS_PATH).status_code for client in (user_client, create_oidc_client.api_token_client)
    ] == [200, 200]
    assert get_error(user_client.get("/metrics")) == (403, "insufficient_scope")
    assert get_error(create_oidc_client(provider.issue_token(sub="owner")).get(EVENTS_PATH)) == (
        403,
        "insufficient_workspace_role",
    )
    assert get_error(stack.create_client(user_client.token).get(EVENTS_PATH, params=user_client.params)) == (
        401,
        "unauthorized",
    )
    stack.run_cli("token", "revoke", user_client.token)
    wait_until(lambda: user_client.get(EVENTS_PATH).status_code == 401, 5)


@pytest.mark.parametrize(
    "changes",
    [
        {"aud": "another-app"},
        {"aud": None},
        {"iss": "https://elsewhere.example.com"},
        {"iss": "thalweg"},
        {"exp": 1},
        {"exp": None},
        {"nbf": 2**40},
        {"sub": None},
        {"key": rsa.generate_private_key(65537, 2048)},
        {"algorithm": "none", "kid": "RS256"},
        {"algorithm": "HS256", "key": SYMMETRIC_KEY},
        {"algorithm": "HS256", "key": SYMMETRIC_KEY, "kid": "RS256"},
    ],
    ids=lambda changes: "-".join(changes),
)
def test_invalid_oidc_token_returns_401(provider, create_oidc_client, changes):
    assert get_error(create_oidc_client(provider.issue_token(**changes)).get(EVENTS_PATH)) == (
        401,
        "unauthorized",
    )


def test_email_is_trusted_only_if_email_verified_is_true(stack, api, provider):
    server = stack.start_server(
        "read",
        THALWEG_OIDC_ISSUER=provider.issuer,
        THALWEG_OIDC_AUDIENCE="thalweg",
        THALWEG_OIDC_USER_CLAIM="email",
    )
    stack.with_control_plane(
        lambda control: control.write(Membership(api.workspace, "oidc:a@example.com", "viewer"))
    )

    def get_status(email_verified):
        token = provider.issue_token(email="a@example.com", email_verified=email_verified)
        return (
            stack.create_client(token, url=server.url)
            .get(EVENTS_PATH, params={"workspace_id": api.workspace})
            .status_code
        )

    assert [get_status(value) for value in (True, "true")] == [200, 200]
    assert [get_status(value) for value in (None, False, "false", "False", "", 0, 1, [])] == [401] * 8
    server.stop()


def test_provider_keys_rotate_and_stay_cached_during_outage(provider, create_oidc_client):
    old_key_client = create_oidc_client(provider.issue_token())
    assert old_key_client.get(EVENTS_PATH).status_code == 200

    provider.is_down = True
    assert get_error(create_oidc_client(provider.issue_token("ES256")).get(EVENTS_PATH)) == (
        503,
        "service_unavailable",
    )
    assert create_oidc_client(provider.issue_token()).get(EVENTS_PATH).status_code == 200

    provider.is_down, provider.published_key_ids = False, ["ES256"]
    assert create_oidc_client(provider.issue_token("ES256")).get(EVENTS_PATH).status_code == 200
    assert get_error(old_key_client.get(EVENTS_PATH)) == (401, "unauthorized")
    provider.published_key_ids = ["RS256"]


def test_signing_key_rotates_without_restart(stack, api, tmp_path):
    (key_file := tmp_path / "keys").write_text(load_signing_keys(stack.settings)[0])
    environ = {"THALWEG_SECRET_FILE": str(key_file)}
    server = stack.start_server("read", **environ)
    old_key_client = stack.create_client(api.token, url=server.url)

    stack.run_cli("key", "rotate", **environ)
    create_result = stack.run_cli(
        "token", "create", "--user", "owner", "--workspace", api.workspace, **environ
    )
    new_key_client = stack.create_client(create_result.stdout.strip(), url=server.url)
    assert [client.get(EVENTS_PATH).status_code for client in (old_key_client, new_key_client)] == [200, 200]
    assert "--force" in stack.run_cli("key", "retire", check=False, **environ).stderr

    with old_key_client.subscribe() as subscription:
        stack.run_cli("key", "retire", "--force", **environ)
        wait_until(lambda: old_key_client.get(EVENTS_PATH).status_code == 401, 5)
        api.deliver(make_run_event())
        assert subscription.read_events(1) == []
    assert new_key_client.count() == 1
    token_rows = stack.run_cli("token", "list", "--workspace", api.workspace, **environ).stdout.splitlines()[
        1:
    ]
    assert [row.split()[-1] for row in token_rows] == ["retired", "active"]
    server.stop()
