"""Issuing, listing and revoking tokens."""

import time
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from thalweg_core.admin.errors import TokenNotFoundError
from thalweg_core.admin.labels import validate_labels
from thalweg_core.admin.workspaces import get_workspace
from thalweg_core.errors import InvalidArgumentError
from thalweg_infra.control_plane.state import ControlState
from thalweg_schemas.records.control import SCOPES, Revocation, Token
lazy from thalweg_infra.auth.tokens import create_token, get_token_id
lazy from thalweg_infra.control_plane.client import ControlPlane

MAX_LIFETIME_SECONDS = 100 * 365 * 86_400

TokenStatus = Literal["active", "revoked", "expired", "retired"]


class IssuedToken(NamedTuple):
    signed_token: str  # the JWT, which is stored nowhere
    is_role_missing: bool  # its scopes need a role that the user does not have in its workspace


class TokenSummary(NamedTuple):
    token: Token
    status: TokenStatus


def normalize_scopes(scopes: Iterable[str]) -> tuple[str, ...]:
    """Return `scopes` without duplicates. Raises InvalidArgumentError if it is empty or one is unknown."""
    unique_scopes = tuple(dict.fromkeys(scopes))
    if not unique_scopes or not set(unique_scopes) <= set(SCOPES):
        raise InvalidArgumentError(f"`scopes` must be one or more of {', '.join(SCOPES)}.")
    return unique_scopes


async def issue_token(
    control: ControlPlane,
    user: str,
    workspace: str | None,
    scopes: Iterable[str],
    lifetime_seconds: int,
    *,
    connector: str | None = None,
    provider: str | None = None,
) -> IssuedToken:
    """Sign and record a token, unscoped if `workspace` is None.

    Raises InvalidArgumentError or WorkspaceNotFoundError.
    """
    validate_labels(user=user, connector=connector, provider=provider)
    scopes = normalize_scopes(scopes)
    if not 1 <= lifetime_seconds <= MAX_LIFETIME_SECONDS:
        raise InvalidArgumentError(
            f"`lifetime_seconds` must be from 1 to {MAX_LIFETIME_SECONDS}; got {lifetime_seconds}."
        )
    is_role_missing = False
    if workspace is not None:
        get_workspace(control.state, workspace)
        is_role_missing = (workspace, user) not in control.state.roles and scopes != ("metrics",)
    token = create_token(user, workspace, scopes, lifetime_seconds, connector, provider)
    return IssuedToken(await control.issue_token(token), is_role_missing)


def list_tokens(
    state: ControlState,
    key_ids: Collection[str] | None,
    *,
    user: str | None = None,
    workspace: str | None = None,
) -> list[TokenSummary]:
    """Return the matching tokens, oldest first.

    `key_ids` identifies the accepted signing keys. If it is None, no token is reported as retired.
    """
    return [
        TokenSummary(token, _get_status(state, token, key_ids))
        for token in state.tokens.values()
        if user in (None, token.user) and workspace in (None, token.workspace)
    ]


async def revoke_token(control: ControlPlane, id_or_token: str) -> str:
    """Revoke a token and return its id. Raises TokenNotFoundError for an unknown id.

    A signed token needs no record, so one from an identity provider can be revoked too.
    """
    token_id = get_token_id(id_or_token) or id_or_token
    if token_id == id_or_token and token_id not in control.state.tokens:
        # The message omits the argument, which may be a mistyped credential.
        raise TokenNotFoundError("There is no such token: the argument is neither a recorded id nor a JWT.")
    await control.write(Revocation(token_id))
    return token_id


def _get_status(state: ControlState, token: Token, key_ids: Collection[str] | None) -> TokenStatus:
    if token.id in state.revoked_token_ids:
        return "revoked"
    if token.expires_at <= time.time():
        return "expired"
    return "active" if key_ids is None or token.key in key_ids else "retired"
