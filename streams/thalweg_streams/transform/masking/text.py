"""Finding and masking the credentials in one string."""

from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from thalweg_streams.transform.masking.assignments import AssignmentScanner, Context
from thalweg_streams.transform.masking.commands import COMMAND_KEYWORDS, find_command_secrets
from thalweg_streams.transform.masking.names import NAME_KEYWORDS, NameClassifier
from thalweg_streams.transform.masking.positional import POSITIONAL_KEYWORDS, find_positional_secrets
from thalweg_streams.transform.masking.spans import Span, merge_spans, replace_spans
from thalweg_streams.transform.masking.sql import SQL_KEYWORDS, SqlStructure, find_sql_secrets
from thalweg_streams.transform.masking.token_formats import (
    TOKEN_KEYWORDS,
    find_formatted_tokens,
    find_private_keys,
)
from thalweg_streams.transform.masking.uris import URI_KEYWORDS, find_uri_tokens, find_userinfo_secrets
from thalweg_streams.transform.masking.workspace_rules import WorkspacePatterns

# Lower case, and a space for whatever can precede an option.
NORMALIZATION_TABLE = bytes.maketrans(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZ'\"\t\r\n", b"abcdefghijklmnopqrstuvwxyz     "
)
_KEY_FILE_KEYWORDS = ("private key", "private-lines")
_MAX_PASS_COUNT = 4


class TextMasker:
    """Runs only the rules whose keywords a string contains."""

    def __init__(self, names: NameClassifier, patterns: WorkspacePatterns) -> None:
        self._names = names
        self._patterns = patterns
        self._name_keywords = {*NAME_KEYWORDS, *names.workspace_keywords}
        others = (*COMMAND_KEYWORDS, *SQL_KEYWORDS, *TOKEN_KEYWORDS, *URI_KEYWORDS, *_KEY_FILE_KEYWORDS)
        self.keywords = sorted({*self._name_keywords, *others, *POSITIONAL_KEYWORDS})
        self._automaton = BytesAhoCorasick(
            [keyword.encode() for keyword in self.keywords],
            matchkind=MatchKind.Standard,
            implementation=Implementation.DFA,
        )

    def mask_text(self, text: str, context: Context, identity_key: bytes, tag_passwords: bool = False) -> str:
        """Return `text` with its credentials masked. In an identity, all but passwords get a tag."""
        # A mask can change how the text around it is read. Repeating makes the result a fixed point.
        for _ in range(_MAX_PASS_COUNT):
            spans = merge_spans([*self.find_secrets(text, context), *self._patterns.find_secrets(text)])
            if tag_passwords:
                spans = [Span(span.start, span.end) for span in spans]
            masked = replace_spans(text, spans, identity_key if context is Context.IDENTITY else None)
            if masked == text:
                break
            text = masked
        return text

    def find_secrets(self, text: str, context: Context) -> Iterator[Span]:
        """Yield what the built-in rules and the workspace's names find, in no order."""
        if "@" in text:
            yield from find_userinfo_secrets(text)
        # One byte for each character, so that the offsets are those of `text`.
        normalized = text.encode("ascii", "replace").translate(NORMALIZATION_TABLE)
        if not (matches := self._automaton.find_matches_as_indexes(normalized, overlapping=True)):
            return
        keywords = self.keywords
        matched_keywords = {keywords[index] for index, _, _ in matches}
        sql = SqlStructure(text, is_sql=context is Context.SQL)
        if not matched_keywords.isdisjoint(self._name_keywords):
            positions = (end - 1 for index, _, end in matches if keywords[index] in self._name_keywords)
            yield from AssignmentScanner(text, context, self._names, sql).find_secrets(positions)
        if not matched_keywords.isdisjoint(SQL_KEYWORDS):
            yield from find_sql_secrets(text, sql)
        if not matched_keywords.isdisjoint(URI_KEYWORDS):
            yield from find_uri_tokens(text)
        if not matched_keywords.isdisjoint(COMMAND_KEYWORDS):
            yield from find_command_secrets(text)
        if not matched_keywords.isdisjoint(POSITIONAL_KEYWORDS):
            yield from find_positional_secrets(text)
        if not matched_keywords.isdisjoint(TOKEN_KEYWORDS):
            yield from find_formatted_tokens(text)
        if not matched_keywords.isdisjoint(_KEY_FILE_KEYWORDS):
            yield from find_private_keys(text)
