"""Rotating and retiring the keys that sign tokens."""

import secrets

from thalweg_core.admin.errors import SigningKeyInUseError
from thalweg_core.admin.tokens import list_tokens
from thalweg_infra.auth.signing_keys import get_key_id, load_signing_keys, store_signing_keys
from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.settings import Settings

_KEY_BYTES = 32


def list_key_ids(settings: Settings) -> list[str] | None:
    """Return the ids of the accepted keys, newest first, or None if `settings` has no keys."""
    if not (settings.secret or settings.secret_file):
        return None
    return [get_key_id(key) for key in load_signing_keys(settings)]


def rotate_signing_key(settings: Settings) -> str:
    """Generate the key for new tokens and return its id. Earlier keys are still accepted."""
    new_key = secrets.token_hex(_KEY_BYTES)
    store_signing_keys(settings, [new_key, *load_signing_keys(settings)])
    return get_key_id(new_key)


def retire_signing_keys(settings: Settings, state: ControlState, *, force: bool = False) -> str:
    """Remove every key but the newest, and return the id of the newest.

    Unless `force` is set, raises SigningKeyInUseError if an older key has signed an active token.
    """
    newest_key, *older_keys = load_signing_keys(settings)
    older_key_ids = {get_key_id(key) for key in older_keys}
    active_count = sum(summary.status == "active" for summary in list_tokens(state, older_key_ids))
    if active_count and not force:
        raise SigningKeyInUseError(
            f"Active tokens signed with an older key: {active_count}. Replace and revoke them first."
        )
    store_signing_keys(settings, [newest_key])
    return get_key_id(newest_key)
