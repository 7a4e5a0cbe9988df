"""Validating, setting and listing the secret names and patterns that a workspace adds to masking."""

import re
from collections.abc import Iterable

lazy import re2  # type: ignore[import-untyped]

from thalweg_core.admin.workspaces import get_workspace, select_workspaces
from thalweg_core.errors import InvalidArgumentError
from thalweg_infra.control_plane.state import ControlState
from thalweg_schemas.records.control import MaskingRules
lazy from thalweg_infra.control_plane.client import ControlPlane

MAX_NAME_COUNT = 100
MAX_PATTERN_COUNT = 20
MAX_PATTERN_LENGTH = 500
MAX_PROGRAM_SIZE = 2_000  # RE2 instructions: the worst-case cost of a byte

_NAME_PATTERN = re.compile(r"(?=.*[A-Za-z]{2})[\w. -]{2,100}", re.ASCII)


def build_masking_rules(workspace: str, names: Iterable[str], patterns: Iterable[str]) -> MaskingRules:
    """Return the rules without duplicates. Raises InvalidArgumentError if one is unusable or over a limit."""
    rules = MaskingRules(workspace, tuple(dict.fromkeys(names)), tuple(dict.fromkeys(patterns)))
    for noun, count, limit in (
        ("names", len(rules.names), MAX_NAME_COUNT),
        ("patterns", len(rules.patterns), MAX_PATTERN_COUNT),
    ):
        if count > limit:
            raise InvalidArgumentError(f"A workspace can have at most {limit} {noun}; got {count}.")
    for name in rules.names:
        if not _NAME_PATTERN.fullmatch(name):
            raise InvalidArgumentError(
                f"Name {name!r} must have 2 to 100 ASCII letters, digits, spaces, '_', '.' or '-', "
                "with at least two consecutive letters."
            )
    for pattern in rules.patterns:
        _validate_pattern(pattern)
    return rules


async def set_masking_rules(
    control: ControlPlane, workspace: str, names: Iterable[str], patterns: Iterable[str]
) -> MaskingRules:
    """Replace the rules for later deliveries. Raises InvalidArgumentError or WorkspaceNotFoundError."""
    rules = build_masking_rules(workspace, names, patterns)
    get_workspace(control.state, workspace)
    await control.write(rules)
    return rules


def list_masking_rules(state: ControlState, workspace: str | None = None) -> list[MaskingRules]:
    """Return the current rules of each workspace that has set any, by name. Raises WorkspaceNotFoundError."""
    return [
        revisions[-1]
        for selected in select_workspaces(state, workspace)
        if (revisions := state.masking_revisions.get(selected.name))
    ]


def _validate_pattern(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise InvalidArgumentError(
            f"A pattern can have at most {MAX_PATTERN_LENGTH} characters; got {len(pattern)}."
        )
    if not pattern.isprintable() or "\\C" in pattern.replace("\\\\", ""):
        raise InvalidArgumentError(f"Pattern {pattern!r} must have printable characters only, and no \\C.")
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern.encode(), options)  # as bytes, which is how the masker compiles it
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise InvalidArgumentError(
            f"Pattern {pattern!r} is not valid RE2 (no lookaround or backreferences): {reason}."
        ) from None
    if compiled.search(b""):
        raise InvalidArgumentError(f"Pattern {pattern!r} matches the empty string.")
    if compiled.programsize > MAX_PROGRAM_SIZE:
        raise InvalidArgumentError(
            f"Pattern {pattern!r} compiles to {compiled.programsize} instructions, and the limit is "
            f"{MAX_PROGRAM_SIZE}: use smaller repetition counts or character classes."
        )
