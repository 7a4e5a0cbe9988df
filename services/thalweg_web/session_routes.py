"""The routes that create, describe and delete a browser session."""

import time
from contextlib import suppress

import msgspec
from fastapi import APIRouter, Request
from starlette.responses import Response

from thalweg_http.authorization import get_bearer_token, require_scope
from thalweg_http.errors import ApiError
from thalweg_http.responses import to_json_response
from thalweg_http.service import Context
from thalweg_http.sessions import require_same_origin
from thalweg_http.typed_routes import create_router
from thalweg_infra.auth.tokens import SIGN_IN_SCOPE, create_operator_token
from thalweg_infra.control_plane.client import ControlPlane
from thalweg_schemas.records.control import Revocation, Role, Token

_LINK_SESSION_SECONDS = 12 * 3_600


class WorkspaceRole(msgspec.Struct):
    name: str
    role: Role


class Session(msgspec.Struct):
    user: str
    scopes: tuple[str, ...]
    workspaces: list[WorkspaceRole]


class EmptyResponse(msgspec.Struct): ...


def create_session_router(context: Context) -> APIRouter:
    router = create_router(prefix="/ui/session", include_in_schema=False)
    authorizer, control = context.authorizer, context.control

    def to_session_response(token: Token) -> Response:
        workspaces = [WorkspaceRole(name, role) for name, role in authorizer.get_roles(token).items()]
        session = Session(token.user, token.scopes, workspaces)
        return to_json_response(session, headers={"Cache-Control": "no-store"})

    @router.get("", response_model=Session)
    async def get_session(request: Request) -> Response:
        token = await authorizer.authenticate_request(request)
        require_scope(token, ("read",))
        return to_session_response(token)

    @router.post("", response_model=Session)
    async def create_session(request: Request) -> Response:
        """Sign in with the bearer token, which is either an API token or the token of a sign-in link."""
        require_same_origin(request)
        signed_token = get_bearer_token(request)
        token = await authorizer.authenticate(signed_token)
        if token.operator and token.scopes == (SIGN_IN_SCOPE,):
            token, signed_token = await _exchange_link_token(control, token)
        require_scope(token, ("read",))
        response = to_session_response(token)
        authorizer.sessions.set_cookie(request, response, signed_token, token.expires_at - int(time.time()))
        return response

    @router.delete("", response_model=EmptyResponse)
    async def delete_session(request: Request) -> Response:
        require_same_origin(request)
        with suppress(ApiError):
            issued_token = control.state.tokens.get((await authorizer.authenticate_request(request)).id)
            if issued_token and issued_token.link:  # only this session has the token, so revoking it is safe
                await control.write(Revocation(issued_token.id))
        response = to_json_response(EmptyResponse())
        authorizer.sessions.delete_cookie(response)
        return response

    return router


async def _exchange_link_token(control: ControlPlane, link_token: Token) -> tuple[Token, bytes]:
    """Issue a session token and return it with its signed form. Raise ApiError if the link was used."""
    token = create_operator_token(("read", "write"), _LINK_SESSION_SECONDS)
    token = msgspec.structs.replace(token, link=link_token.id)
    signed_token = await control.issue_token(token)
    if token.id not in control.state.tokens:
        raise ApiError("unauthorized", "This link has been used.")
    return token, signed_token.encode()
