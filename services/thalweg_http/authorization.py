"""Authentication of requests, and authorization by token scope and workspace role."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, NamedTuple

from fastapi import Query, Request, Security
from fastapi.security import HTTPBearer

from thalweg_http.errors import ApiError
from thalweg_http.sessions import SessionCookies
from thalweg_infra.auth.tokens import InvalidTokenError
from thalweg_infra.auth.verifier import TokenVerifier
from thalweg_infra.control_plane.client import ControlPlane
from thalweg_infra.errors import UnavailableError
from thalweg_schemas.records.control import ROLES, Role, Token, Workspace

_BEARER_SCHEME = HTTPBearer(auto_error=False, bearerFormat="JWT")
_CATCH_UP_TIMEOUT_SECONDS = 1


class Permission(NamedTuple):
    """Requires any one of `scopes`, and `min_role` or a higher role in the workspace."""

    scopes: tuple[str, ...]
    min_role: Role


READ = Permission(("read",), "viewer")
WRITE = Permission(("write",), "editor")


class Principal(NamedTuple):
    token: Token
    workspace: Workspace


class Authorizer:
    def __init__(self, control: ControlPlane, verifier: TokenVerifier, log_id: str) -> None:
        self.sessions = SessionCookies(verifier, log_id)
        self._control = control
        self._verifier = verifier

    async def authenticate_request(self, request: Request) -> Token:
        """Authenticate the `Authorization` header or, if there is none, the session cookie."""
        if "authorization" not in request.headers and (signed_token := self.sessions.get_token(request)):
            return await self.authenticate(signed_token)
        return await self.authenticate(get_bearer_token(request))

    async def authenticate(self, signed_token: bytes) -> Token:
        """Verify the signature of `signed_token` and return its claims. Raises like `validate_token`."""
        try:
            token = await self._verifier.verify(signed_token)
        except InvalidTokenError as error:
            raise ApiError("unauthorized", str(error)) from None
        self.validate_token(token)
        return token

    def validate_token(self, token: Token) -> None:
        """Raise ApiError if `token` is no longer valid, and UnavailableError if control state is stale."""
        if token.expires_at <= time.time():
            raise ApiError("unauthorized", "The token has expired.")
        if token.id in self._control.state.revoked_token_ids:
            raise ApiError("unauthorized", "The token has been revoked.")
        if not self._verifier.has_trusted_key(token):
            raise ApiError("unauthorized", "The token's signing key has been retired.")
        if not self._control.is_synchronized:
            raise UnavailableError(
                "Authorization is unavailable: this server is not synchronized with the Kafka control topic."
            )

    async def authorize(self, token: Token, workspace_id: str | None, permission: Permission) -> Workspace:
        """Return the workspace `workspace_id`, by default that of `token`, or raise ApiError.

        If the role is missing, this waits up to 1 s for the latest control records.
        """
        require_scope(token, permission.scopes)
        name = workspace_id or token.workspace
        if name is None:
            raise ApiError(
                "openlineage_workspace_required", "This token is unscoped, so `workspace_id` is required."
            )
        if token.workspace not in (None, name):
            raise ApiError("workspace_token_mismatch", "`workspace_id` does not match the token's workspace.")
        if not self.has_role(token, name, permission.min_role):
            # Another process may just have granted the role.
            with suppress(UnavailableError):
                await self._control.catch_up(_CATCH_UP_TIMEOUT_SECONDS)
            if not self.has_role(token, name, permission.min_role):
                message = (
                    f"There is no workspace {name[:100]}."
                    if token.operator
                    else f"This request requires the workspace role {permission.min_role} or higher."
                )
                raise ApiError("insufficient_workspace_role", message)
        return self._control.state.workspaces[name]

    def get_roles(self, token: Token) -> dict[str, Role]:
        """Return the role in each workspace that `token` can access, sorted by workspace name."""
        names = [token.workspace] if token.workspace else sorted(self._control.state.workspaces)
        return {name: role for name in names if (role := self._get_role(token, name))}

    def has_role(self, token: Token, workspace: str, min_role: Role) -> bool:
        role = self._get_role(token, workspace)
        return role is not None and ROLES.index(role) >= ROLES.index(min_role)

    def require_permission(self, permission: Permission) -> Callable[..., Awaitable[Principal]]:
        """Return a FastAPI dependency that authenticates and authorizes the request."""

        async def get_principal(
            request: Request,
            _: Annotated[object, Security(_BEARER_SCHEME)],  # only declares the scheme in OpenAPI
            workspace_id: Annotated[str | None, Query(description="Required with an unscoped token.")] = None,
        ) -> Principal:
            token = await self.authenticate_request(request)
            return Principal(token, await self.authorize(token, workspace_id, permission))

        return get_principal

    def _get_role(self, token: Token, workspace: str) -> Role | None:
        if token.operator:
            return "administrator" if workspace in self._control.state.workspaces else None
        return self._control.state.roles.get((workspace, token.user))


def get_bearer_token(request: Request) -> bytes:
    return parse_bearer_token(request.headers.get("authorization", "").encode("latin-1"))


def parse_bearer_token(authorization_header: bytes) -> bytes:
    scheme, _, signed_token = authorization_header.partition(b" ")
    if scheme.lower() != b"bearer" or not signed_token:
        raise ApiError("unauthorized", "Send a token in the header `Authorization: Bearer <token>`.")
    return signed_token.strip()


def require_scope(token: Token, accepted_scopes: tuple[str, ...]) -> None:
    """Raise ApiError unless `token` has at least one of `accepted_scopes`."""
    for scope in accepted_scopes:
        if scope in token.scopes:
            return
    raise ApiError(
        "insufficient_scope", f"This request requires a token with the scope {' or '.join(accepted_scopes)}."
    )
