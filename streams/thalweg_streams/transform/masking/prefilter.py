"""A fast test that encoded JSON contains no credential, which spares most events the traversal."""

from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from thalweg_schemas import lossless_json
from thalweg_streams.transform.masking.assignments import Context
from thalweg_streams.transform.masking.commands import is_program
from thalweg_streams.transform.masking.names import NameClassifier
from thalweg_streams.transform.masking.text import NORMALIZATION_TABLE, TextMasker
from thalweg_streams.transform.masking.workspace_rules import WorkspacePatterns

# The library's SIMD search compares as many bytes as the shortest keyword has, up to four, and its false
# candidates grow with the number of keywords. Several small automata are three times faster than one.
_MAX_KEYWORDS_PER_AUTOMATON = 26
_MAX_CACHE_BYTES = 512 * 1024
_MAX_STRING_BYTES = 64 * 1024
_CACHE_ENTRY_BYTES = 100
_BACKSLASH = ord("\\")


class Prefilter:
    """Finds keywords with SIMD, and examines only the strings that contain one."""

    def __init__(self, text_masker: TextMasker, names: NameClassifier, patterns: WorkspacePatterns) -> None:
        self._text_masker = text_masker
        self._names = names
        self._patterns = patterns
        keywords = text_masker.keywords
        minimal = [word for word in keywords if not any(other in word for other in keywords if other != word)]
        # JSON escapes the line break or tab before an option.
        minimal += [escape + word[1:] for word in minimal if word[0] == " " for escape in ("\\n", "\\t")]
        groups = [
            [word.encode() for word in minimal if min(len(word), 4) == length] for length in range(1, 5)
        ]
        self._automata = [
            BytesAhoCorasick(
                group[start : start + _MAX_KEYWORDS_PER_AUTOMATON],
                matchkind=MatchKind.LeftmostFirst,
                implementation=Implementation.DFA,
            )
            for group in groups
            for start in range(0, len(group), _MAX_KEYWORDS_PER_AUTOMATON)
        ]
        # Producers repeat their strings in every event. Only strings without a credential are kept.
        # A set that is cleared when full: a cachetools lookup costs several times more on this hot path.
        self._clean_strings: set[bytes] = set()
        self._cache_size = 0

    def may_contain_secret(self, encoded: bytes) -> bool:
        """Return False only if masking would not change the value that `encoded` represents."""
        normalized = encoded.translate(NORMALIZATION_TABLE)
        positions = list(_find_at_signs(encoded)) if b"@" in encoded else []
        for automaton in self._automata:
            if matches := automaton.find_matches_as_indexes(normalized):
                positions += [end - 1 for _, _, end in matches]
        if positions and self._has_suspect_string(encoded, positions):
            return True
        return self._patterns.may_match_json(encoded)

    def _has_suspect_string(self, encoded: bytes, positions: list[int]) -> bool:
        may_have_pair = None
        for start, end in _find_enclosing_strings(encoded, positions):
            literal = encoded[start:end]
            if literal in self._clean_strings:
                continue
            # The traversal scans a long string once, and not again at each level.
            if len(literal) > _MAX_STRING_BYTES or literal.startswith(b'"-'):
                return True
            try:
                text = lossless_json.decode(literal)
            except ValueError:
                return True  # a workspace's keyword occurs outside a string, as in `true`
            if is_program(text) or any(self._text_masker.find_secrets(text, Context.TEXT)):
                return True
            if not self._names.classify(text):
                self._add_clean_string(literal)
                continue
            # A secret name matters as a key or as the label of a pair, but not as the name of a column.
            if may_have_pair is None:
                may_have_pair = b'alue":' in encoded
            if may_have_pair or encoded.endswith(b"[", 0, start) or encoded.startswith(b":", end):
                return True
        return False

    def _add_clean_string(self, literal: bytes) -> None:
        size = len(literal) + _CACHE_ENTRY_BYTES
        if self._cache_size + size > _MAX_CACHE_BYTES:
            self._clean_strings.clear()
            self._cache_size = 0
        self._clean_strings.add(literal)
        self._cache_size += size


def _find_at_signs(encoded: bytes) -> Iterator[int]:
    """Yield the position of at least one @ in each string that has any."""
    position = encoded.find(b"@")
    while position >= 0:
        yield position
        position = encoded.find(b"@", encoded.find(b'"', position))


def _find_enclosing_strings(encoded: bytes, positions: list[int]) -> Iterator[tuple[int, int]]:
    """Yield the bounds, with quotes, of each string that contains one of `positions`."""
    end, has_escapes = 0, True
    for position in sorted(positions):
        if position < end:
            continue
        start, end = encoded.rfind(b'"', 0, position), encoded.find(b'"', position) + 1
        if has_escapes and (encoded[start - 1] == _BACKSLASH or encoded[end - 2] == _BACKSLASH):
            # The length stays the same, and afterwards every quote delimits a string.
            encoded, has_escapes = encoded.replace(b"\\\\", b"  ").replace(b'\\"', b"  "), False
            start, end = encoded.rfind(b'"', 0, position), encoded.find(b'"', position) + 1
        yield start, end
