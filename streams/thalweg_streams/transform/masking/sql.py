"""The structure of SQL text, and the clauses that set a password."""

import bisect
import functools
import re
from collections.abc import Iterator

from thalweg_streams.transform.masking.literals import read_quoted
from thalweg_streams.transform.masking.spans import Span
from thalweg_streams.transform.masking.values import is_placeholder

SQL_KEYWORDS = ("identified", "password for", "password(", "pragma")

_FLAGS = re.ASCII | re.IGNORECASE
_STATEMENT_START = re.compile(
    r"""(?:\s++|--[ ][^\n]*+|/\*.{0,2000}?\*/|\()*+
        (?:select\s|with\s++\w++\s++as\b|with\s++recursive|insert\s++(?:into|overwrite)|update\s++\S++\s++set\s
          |delete\s++from|merge\s++into|create\s++(?:or\s++replace\s++)?(?:\w++\s++)?(?:table|view)\s)""",
    _FLAGS | re.VERBOSE | re.DOTALL,
)
# A lexer, not a parser: producers send fragments, templates and every dialect.
_TOKEN = re.compile(
    r"""(?P<opaque>'[^']*+'?|--[^\n]*+|/\*(?:[^*]++|\*(?!/))*+)
      | \b(?:(?P<data>select|where|update|having|join|when|check)
            |(?:create|alter|copy|unload|attach|options?|credentials|connection|secret|\w*properties|settings)
            |with(?=\s*+\())\b
      | ;""",
    _FLAGS | re.VERBOSE,
)
_DEFINITION = re.compile(r"\b(?:create|alter|copy|unload|attach|grant|options|connect)\s", _FLAGS)
_IDENTIFIED = re.compile(
    r"\bidentified\s++(?:(?:with|via)\s++\S{1,64}+\s++)?(?:by|as|using)\s++(?:(?:password|values)\s++)?",
    _FLAGS,
)
_REPLACE = re.compile(r"['\"]?\s++replace\s++", _FLAGS)
_BARE_PASSWORD = re.compile(r"(?!random\s)[^\s;,)'\"]{1,256}+", _FLAGS)
_PASSWORD_CLAUSE = re.compile(
    r"\bpassword(?: for\s++\S{1,256}+\s*+=\s*+|\(\s*+)|\bpragma (?:re)?key ?= ?", _FLAGS
)


class SqlStructure:
    """Lexes `text` on first use. `is_sql` is true if the member that holds the text declares it as SQL."""

    def __init__(self, text: str, is_sql: bool) -> None:
        self._text = text
        self._is_sql = is_sql

    @functools.cached_property
    def has_definition(self) -> bool:
        """Whether the text has a statement that can take a credential as an option."""
        return _DEFINITION.search(self._text) is not None

    def is_in_data_clause(self, position: int) -> bool:
        """Return whether a name at `position` is a column, and not an option or part of a literal."""
        starts, states = self._clauses
        return states[bisect.bisect_right(starts, position) - 1]

    @functools.cached_property
    def _clauses(self) -> tuple[list[int], list[bool]]:
        starts, states = [0], [False]
        if not (self._is_sql or _STATEMENT_START.match(self._text)):
            return starts, states
        for token in _TOKEN.finditer(self._text):
            if token["opaque"]:
                starts += token.span()
                states += [False, states[-1]]
            else:
                starts.append(token.end())
                # A column can be called `secret` or `options`.
                states.append(bool(token["data"]) or (states[-1] and self._is_column(token)))
        return starts, states

    def _is_column(self, token: re.Match[str]) -> bool:
        following = self._text[token.end() : token.end() + 16].lstrip(" =")
        keyword = token[0].lower()
        return keyword not in (";", "create", "alter", "copy", "settings") and not following.startswith("(")


def find_sql_secrets(text: str, structure: SqlStructure) -> Iterator[Span]:
    """Yield the passwords of IDENTIFIED BY and SET PASSWORD, and SQLCipher's key."""
    for clause in _IDENTIFIED.finditer(text):
        if clause[0].startswith("IDENTIFIED") or structure.has_definition:
            for span in _read_password(text, clause.end(), not structure.is_in_data_clause(clause.start())):
                yield span
                if replacement := _REPLACE.match(text, span.end):
                    yield from _read_password(text, replacement.end(), allow_bare=True)
    for clause in _PASSWORD_CLAUSE.finditer(text):
        if not clause[0].endswith("(") or not text.endswith(("_", "."), 0, clause.start()):
            yield from _read_password(text, clause.end(), allow_bare=False)


def _read_password(text: str, position: int, allow_bare: bool) -> Iterator[Span]:
    if literal := read_quoted(text, position):
        start, end = literal
    elif allow_bare and (word := _BARE_PASSWORD.match(text, position)) and not word[0].startswith("{{"):
        start, end = word.span()
    else:
        return
    if not is_placeholder(text[start:end]):
        yield Span(start, end, is_password=True)
