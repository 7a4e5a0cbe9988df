import asyncio

import pytest

from thalweg_core.admin.errors import SigningKeyInUseError
from thalweg_core.admin.signing_keys import list_key_ids, retire_signing_keys, rotate_signing_key
from thalweg_core.admin.tokens import issue_token, revoke_token
from thalweg_infra.settings import Settings


def test_rotation_prepends_new_key(settings):
    (old_key_id,) = list_key_ids(settings)
    assert [rotate_signing_key(settings), old_key_id] == list_key_ids(settings)


def test_settings_without_keys_have_no_key_ids(tmp_path):
    assert list_key_ids(Settings(data_dir=tmp_path)) is None


def test_retirement_with_active_token_requires_force(settings, control):
    asyncio.run(issue_token(control, "ada", None, ["read"], 60))
    new_key_id = rotate_signing_key(settings)
    with pytest.raises(SigningKeyInUseError):
        retire_signing_keys(settings, control.state)
    assert len(list_key_ids(settings)) == 2

    assert retire_signing_keys(settings, control.state, force=True) == new_key_id
    assert list_key_ids(settings) == [new_key_id]


def test_retirement_ignores_revoked_tokens_and_tokens_of_newest_key(settings, control):
    old_token = asyncio.run(issue_token(control, "ada", None, ["read"], 60))
    new_key_id = rotate_signing_key(settings)
    asyncio.run(issue_token(control, "ada", None, ["read"], 60))
    asyncio.run(revoke_token(control, old_token.signed_token))
    assert retire_signing_keys(settings, control.state) == new_key_id
