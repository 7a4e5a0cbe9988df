"""The HTTP application with real tokens and control state, and without Kafka."""

from types import SimpleNamespace
from typing import Annotated

import msgspec
import pytest
from fastapi import Depends
from prometheus_client import CollectorRegistry
from starlette.testclient import TestClient

from thalweg_http.app import build_app
from thalweg_http.authorization import READ, WRITE, Authorizer, Principal
from thalweg_http.service import Service
from thalweg_http.typed_routes import create_router
from thalweg_infra.auth.tokens import create_token, sign_token
from thalweg_infra.auth.verifier import TokenVerifier
from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.errors import UnavailableError
from thalweg_infra.settings import Settings
from thalweg_schemas.records.control import ROLES, Membership, Workspace
from thalweg_web.service import create_web_service

SIGNING_KEY = "k" * 32


class FakeControlPlane:
    def __init__(self):
        self.state = ControlState()
        self.is_synchronized = True
        self.is_reachable = True
        self.unread_records = []

    async def catch_up(self, timeout):
        if not self.is_reachable:
            raise UnavailableError("Kafka is down.")
        while self.unread_records:
            self.state.apply(self.unread_records.pop(0))

    async def write(self, record):
        self.state.apply(record)

    async def issue_token(self, token):
        await self.write(token)
        return sign_token(token, SIGNING_KEY)


class WorkspaceName(msgspec.Struct):
    name: str


@pytest.fixture
def control():
    """Has the workspaces `lab` and `other`. In `lab`, each role has a user of the same name."""
    control = FakeControlPlane()
    for name in ("lab", "other"):
        control.state.apply(Workspace(name, 0, False, name))
    for role in ROLES:
        control.state.apply(Membership("lab", role, role))
    return control


@pytest.fixture
def context(control):
    verifier = TokenVerifier(Settings.load({"THALWEG_SECRET": SIGNING_KEY}))
    authorizer = Authorizer(control, verifier, "log")
    return SimpleNamespace(
        control=control, authorizer=authorizer, metrics=CollectorRegistry(), worker_group=None
    )


@pytest.fixture
def client(context):
    """Serves the UI, and `/workspace`, where GET requires READ and POST requires WRITE."""
    router = create_router()
    require_permission = context.authorizer.require_permission

    @router.get("/workspace")
    async def read_workspace(
        principal: Annotated[Principal, Depends(require_permission(READ))],
    ) -> WorkspaceName:
        return WorkspaceName(principal.workspace.name)

    @router.post("/workspace")
    async def write_workspace(
        principal: Annotated[Principal, Depends(require_permission(WRITE))],
    ) -> WorkspaceName:
        return WorkspaceName(principal.workspace.name)

    return TestClient(build_app(context, [Service(router=router), create_web_service(context)]))


@pytest.fixture
def create_headers():
    """Return a function that creates an `Authorization` header. Its keywords replace fields of the token."""

    def create_headers(key=SIGNING_KEY, **changes):
        token = msgspec.structs.replace(create_token("editor", "lab", ("read", "write"), 3_600), **changes)
        return {"Authorization": f"Bearer {sign_token(token, key)}"}

    return create_headers
