import asyncio

import pytest

from thalweg_core.admin.errors import TokenNotFoundError, WorkspaceNotFoundError
from thalweg_core.admin.tokens import MAX_LIFETIME_SECONDS, issue_token, list_tokens, revoke_token
from thalweg_core.errors import InvalidArgumentError
from thalweg_infra.auth.tokens import create_token, get_token_id, sign_token
from thalweg_schemas.records.control import Membership, Revocation, Token

VALID_ARGUMENTS = {"user": "ada", "workspace": "sales", "scopes": ["read"], "lifetime_seconds": 60}
FUTURE_TIME = 2**40


def test_issued_token_is_recorded_with_unique_scopes(control):
    issued = asyncio.run(issue_token(control, "ada", "sales", ["write", "read", "write"], 60, provider="dbt"))
    token = control.state.tokens[get_token_id(issued.signed_token)]
    assert (token.user, token.scopes, token.connector, token.provider) == (
        "ada",
        ("write", "read"),
        None,
        "dbt",
    )


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, True),
        ({"workspace": "lab"}, False),
        ({"workspace": None}, False),
        ({"scopes": ["metrics"]}, False),
    ],
)
def test_missing_role_is_reported_only_if_token_needs_one(control, overrides, expected):
    control.state.apply(Membership("lab", "ada", "viewer"))
    assert asyncio.run(issue_token(control, **VALID_ARGUMENTS | overrides)).is_role_missing is expected


@pytest.mark.parametrize(
    ("overrides", "error_type"),
    [
        ({"workspace": "missing"}, WorkspaceNotFoundError),
        ({"user": ""}, InvalidArgumentError),
        ({"connector": "\t"}, InvalidArgumentError),
        ({"scopes": []}, InvalidArgumentError),
        ({"scopes": ["read", "root"]}, InvalidArgumentError),
        ({"lifetime_seconds": 0}, InvalidArgumentError),
        ({"lifetime_seconds": MAX_LIFETIME_SECONDS + 1}, InvalidArgumentError),
    ],
)
def test_invalid_token_is_not_issued(control, overrides, error_type):
    with pytest.raises(error_type):
        asyncio.run(issue_token(control, **VALID_ARGUMENTS | overrides))
    assert control.records == []


def test_list_tokens_reports_status_and_applies_filters(control):
    for record in (
        Token("active", "ada", "sales", ("read",), FUTURE_TIME, key="new"),
        Token("retired", "ada", "lab", ("read",), FUTURE_TIME, key="old"),
        Token("expired", "bob", "lab", ("read",), 1, key="old"),
        Token("revoked", "bob", None, ("read",), 1, key="old"),
        Revocation("revoked"),
    ):
        control.state.apply(record)

    def list_statuses(key_ids, **filters):
        return [summary.status for summary in list_tokens(control.state, key_ids, **filters)]

    assert list_statuses(["new"]) == ["active", "retired", "expired", "revoked"]
    assert list_statuses(None, user="ada") == ["active", "active"]
    assert list_statuses(["new"], workspace="lab") == ["retired", "expired"]


def test_revoke_token_accepts_recorded_id_or_unrecorded_jwt(control):
    control.state.apply(Token("recorded", "ada", None, ("read",), FUTURE_TIME))
    unrecorded = create_token("ada", None, ("read",), 60)
    assert asyncio.run(revoke_token(control, "recorded")) == "recorded"
    assert asyncio.run(revoke_token(control, sign_token(unrecorded, "0123456789abcdef" * 4))) == unrecorded.id
    assert control.state.revoked_token_ids == {"recorded", unrecorded.id}


def test_unknown_id_raises_not_found_without_echoing_it(control):
    with pytest.raises(TokenNotFoundError) as raised:
        asyncio.run(revoke_token(control, "mistyped-credential"))
    assert "mistyped" not in str(raised.value)
