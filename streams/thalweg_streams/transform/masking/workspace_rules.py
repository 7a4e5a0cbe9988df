"""Linear-time matching of a workspace's own patterns, which were validated when they were set."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import re2  # type: ignore[import-untyped]

from thalweg_streams.transform.masking.spans import MASK_PATTERN, Span

# One search is linear, but each can read to the end of the string. This bounds the number of searches.
MAX_MATCH_COUNT = 100

# These match at the bounds of a string in a way that multi-line mode does not reproduce.
_TEXT_ANCHOR = re.compile(r"\\[AzQ]|\(\?[a-zA-Z]*-")
_LINE_ESCAPES = ((b"\\\\", b"\1"), (b'\\"', b"\2"), (b'"', b"\n"), (b"\\n", b"\n"), (b"\\t", b"\t"))
_RESTORE_ESCAPES = bytes.maketrans(b"\1\2", b'\\"')


def _compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern.encode(), options)


class WorkspacePatterns:
    """Masks group 1 of each pattern if it has one, else the whole match."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [_compile_pattern(pattern) for pattern in patterns]
        self._union = None
        if patterns and not any(map(_TEXT_ANCHOR.search, patterns)):
            self._union = _compile_pattern("|".join(f"(?m:{pattern})" for pattern in patterns))

    def may_match_json(self, encoded: bytes) -> bool:
        """Return False only if no string or key in `encoded` matches. One search covers them all."""
        if self._union is None:
            return bool(self._patterns)
        if b"\\" not in encoded:
            return self._union.search(encoded.replace(b'"', b"\n")) is not None
        for escape, replacement in _LINE_ESCAPES:
            encoded = encoded.replace(escape, replacement)
        return b"\\" in encoded or self._union.search(encoded.translate(_RESTORE_ESCAPES)) is not None

    def find_secrets(self, text: str) -> Iterator[Span]:
        if not self._patterns:
            return
        encoded = text.encode()
        if self._union is None or self._union.search(encoded):
            for pattern in self._patterns:
                for start, end in _find_matches(pattern, encoded):
                    yield from _exclude_masks(text, start, end)


def _find_matches(pattern: Any, encoded: bytes) -> Iterator[tuple[int, int]]:
    """Yield character offsets. After MAX_MATCH_COUNT matches, the rest of the string is one match."""
    byte_offset = character_offset = 0
    for match_count, match in enumerate(pattern.finditer(encoded)):
        start, end = match.span(1) if pattern.groups and match.start(1) >= 0 else match.span()
        if match_count == MAX_MATCH_COUNT:
            end = len(encoded)
        if start < end:
            character_start = character_offset + len(encoded[byte_offset:start].decode(errors="ignore"))
            byte_offset, character_offset = (
                end,
                character_start + len(encoded[start:end].decode(errors="ignore")),
            )
            yield character_start, character_offset
        if match_count == MAX_MATCH_COUNT:
            return


def _exclude_masks(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the parts of a match outside existing masks, so that masking twice changes nothing."""
    for mask in MASK_PATTERN.finditer(text, max(start - 16, 0), end + 16):
        if mask.start() < end and mask.end() > start:
            if mask.start() > start:
                yield Span(start, mask.start())
            start = mask.end()
    if start < end:
        yield Span(start, end)
