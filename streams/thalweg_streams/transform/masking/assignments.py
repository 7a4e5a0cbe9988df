"""Credentials that text assigns to a secret name: in options, headers, code, SQL and configuration files."""

import enum
import functools
import re
import string
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from thalweg_streams.transform.masking.literals import find_match_end, is_inside_quotes, read_quoted
from thalweg_streams.transform.masking.names import (
    MAX_NAME_LENGTH,
    NAME_KEYWORDS,
    PASSWORD,
    Certainty,
    NameClassifier,
    SecretName,
)
from thalweg_streams.transform.masking.nested_values import find_block_values, find_bracketed_values
from thalweg_streams.transform.masking.spans import Span
from thalweg_streams.transform.masking.sql import SqlStructure
from thalweg_streams.transform.masking.values import (
    SAMPLE_LENGTH,
    has_digit_or_symbol,
    is_credential,
    is_random,
)


class Context(enum.Enum):
    """The kind of a string, inferred from its key. No context masks more than TEXT does."""

    TEXT = enum.auto()
    SQL = enum.auto()
    CODE = enum.auto()
    IDENTITY = enum.auto()


_FLAGS = re.ASCII | re.VERBOSE
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_NAME_REST = re.compile(r"[\w.-]*+", re.ASCII)
_PRECEDING_WORD = re.compile(r"(?i:api|access|account|private|secret) \Z")
_QUOTE = r"""(?:\\{0,7}+['"`]|&quot;)"""
_SEPARATOR = re.compile(
    rf"""(?:{_QUOTE}|</\w{{1,32}}>)?[\s,]{{1,64}}+{_QUOTE}?(?i:value){_QUOTE}?\s{{0,8}}[:=](?P<pair>[ ]*+)
       | </\w{{1,32}}>\s*+<value>(?P<element_pair>)
       | (?:{_QUOTE}|[ ]\w{{1,32}}="[^"<>]{{0,64}}+")?>(?P<element>)
       | (?P<encoded>%3[Dd])
       | (?P<closing>{_QUOTE}\]?|\])?
         (?: (?::[ ]*+(?:str|String|string|SecretStr|Optional\[str\]))?(?P<space>\s*+)
             (?P<equals>===?|=>|:=|=|->|<-)(?:\s*+(?=['"])|[ \t]*+)
           | [ \t]*+(?P<colon>:)(?!:|//)(?:\s*+(?=['"{{\[])|[ \t]*+)
           | (?P<comma>,)\s*+
           | (?P<call>\()
           | (?P<blank>\s++(?:/\*[^*]{{0,256}}+\*/\s*+)?) )""",
    _FLAGS,
)
_COLUMN_PREFIX = re.compile(
    r"""(?:\b(?:where|and|or|on|when|not|having|if|then|else)[\s(]+
         |\bupdate\s+\S+\s+set\s[^;]*|\bpartition\s*\([^)]*|\.(?:filter|where)\(f?")["`\[]?\Z""",
    _FLAGS | re.IGNORECASE,
)
_SETTER_PREFIX = re.compile(
    r"""(?i:option|set\w*|put\w*|config|conf|property|header|add\w*|getenv|environ\.get)\(\s*\\*['"]\Z""",
    re.ASCII,
)
_SETTER_NAME = re.compile(r"(?:\.|\A(?:set|with)(?=[A-Z_]))\w+\Z", re.ASCII)
_WORD_VALUE_PREFIX = re.compile(r"(?:\bENV|\bsetenv|\bsetx|\b(?:configure|config|variables) set) +\Z")
_CODE = re.compile(r"^[ \t]*+(?:import \w|from [\w.]++ import |def \w++\(|va[lr] \w++ ?[=:])", re.MULTILINE)
_SCHEME = re.compile(
    r"(?i:bearer|basic|token|digest|negotiate|ntlm|apikey|ssws|oauth|sharedkey|aws4-hmac-sha256) ++"
)
_ELEMENT_TEXT = re.compile(
    r"\s*+(?:<!\[CDATA\[([^\]]{1,512}+(?:\](?!\]>)[^\]]{0,64}+){0,8}+)\]\]>"
    r"|([^<>\s]++(?:\s++[^<>\s]++)*+))\s*+</"
)
_ENCODED_VALUE = re.compile(r"""(?:(?!%3[Bb]|%26)[^\s&'"])++""")
_BRACED_VALUE = re.compile(r"\{([^}]{1,512}+(?:\}\}[^}]{0,64}+){0,8}+)\}")
_HEADER_VALUE = re.compile(r"""(?:[^\r\n'"\\]|(?<==)"[^"\r\n]{0,512}+")++""")
_TEMPLATE_TEXT = re.compile(r"[^`]*+")
# No word or type has a letter, a digit, and a capital or a symbol after its first character.
_PASSWORD_IN_PROSE = re.compile(
    r"""(?:is[ ])?(?=\S{0,64}[a-z])(?=\S{0,64}[0-9])(?=\S{1,64}[A-Z!@\#$%^&*])"""
    r"""([^\s;,'"()]{8,64}+)(?![^\s;,])"""
)
_BLOCK_START = re.compile(r"[|>]?[+-]?[ \t]*+\r?\n")
# A delimiter ends a value only before a space or another option: passwords contain delimiters too.
_BARE_VALUE = re.compile(
    r"""(?![(\[<=>])(?: \$?\{\{[^{}]{0,256}+\}\} | \$\([^()]{0,256}+\) | \([^\s()]{0,64}+\)
        | [^\s&;,'"\\<)\]}] | \\(?![\\'"nr\s]) | (?<=\w)['"](?=\w) | <(?!/)
        | [&;,](?![\s'"\\&]|\Z
                  |(?:amp;)?[A-Za-z_][\w.-]{0,64}+(?:[ ]\w++){0,3}[ ]?[=:])
        | [)\]}]++(?=[\w!@\#$%^*+]) )++""",
    _FLAGS,
)
_TEMPLATE_START = re.compile(r"\$\{[^{}]*+\}|\{%|%\(\w++\)s|[:@][a-z_]++(?![^\s,;)])", re.ASCII)
_REST_OF_OPTION = re.compile(r"""(?:[ ]++[^\s;='"&|-][^\s;='"]*+){1,16}+(?=;)""")
_REST_OF_LINE = re.compile(
    r"""(?![ ]++(?:psql|pg_\w++|python3?|java|mysql\w*+|dbt|airflow|node|bash|sh|make|aws|sshpass)\b)
        (?:[ ]++[^\s=\#&|./-][^\s=;]*+){1,32}+(?=[ \t]*+(?:[\r\n]|\Z))""",
    _FLAGS,
)
_CALL_OR_SUBSCRIPT = re.compile(
    r"""(?:await[ ]|new[ ])?[A-Za-z_][\w.]*+[(\[](?:\\*['"\s]|[\w.]*+(?:[,=(]|[)\]](?![\w!@\#])))
      | (?:self|this|args|os|sys|cfg|conf|config|settings|conn|env|var|process|params|options)\.[A-Za-z_]""",
    _FLAGS,
)
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*+(?:\.[A-Za-z_]\w*+)*+", re.ASCII)
_TYPE_NAME = re.compile(
    r"(?i:str|string|int|bool|boolean|bytes|text|varchar|secretstr|optional|required|hidden|expired|missing)\b"
)
_PUBLIC_IDENTIFIER = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[1-9A-HJ-NP-Za-km-z]{43,44}")
_MAX_PREFIX_LENGTH = 96


class _Assignment(NamedTuple):
    name: str
    secret_name: SecretName
    prefix: str  # the text before the name
    start: int  # of the name
    separator: re.Match[str]

    @property
    def starts_line(self) -> bool:
        indentation = self.prefix.rstrip(" \t-")
        return not indentation or indentation.endswith(("\n", "\\n"))


class AssignmentScanner:
    """Scans one string."""

    def __init__(self, text: str, context: Context, names: NameClassifier, sql: SqlStructure) -> None:
        self._text = text
        self._context = context
        self._names = names
        self._sql = sql
        self._value_bounds: dict[re.Pattern[str], tuple[int, int]] = {}
        self._container_end = 0
        self._nested_spans: list[Span] = []

    def find_secrets(self, keyword_positions: Iterable[int]) -> Iterator[Span]:
        """Yield the credentials assigned to the names that contain the ascending `keyword_positions`."""
        text, position = self._text, 0
        for keyword_position in keyword_positions:
            if keyword_position < position:
                continue
            position = find_match_end(_NAME_REST, text, keyword_position)
            if assignment := self._read_assignment(position):
                for span in self._find_values(assignment):
                    position = max(position, span.end)
                    yield span
        yield from self._nested_spans

    def _read_assignment(self, name_end: int) -> _Assignment | None:
        text = self._text
        window = text[max(name_end - MAX_NAME_LENGTH, 0) : name_end]
        start = name_end - len(window) + len(window.rstrip(_NAME_CHARACTERS))
        if text.endswith(("\\n", "\\t"), 0, start + 1):
            start += 1
        if text[start:name_end].lower() == "key" and (
            qualifier := _PRECEDING_WORD.search(text, max(start - 8, 0), start)
        ):
            start = qualifier.start()
        name = text[start:name_end]
        secret_name = self._names.classify(name)
        if secret_name is None or not (separator := _SEPARATOR.match(text, name_end)):
            return None
        return _Assignment(
            name, secret_name, text[max(start - _MAX_PREFIX_LENGTH, 0) : start], start, separator
        )

    def _find_values(self, assignment: _Assignment) -> Iterator[Span]:
        text, separator, name = self._text, assignment.separator, assignment.secret_name
        position = separator.end()
        if self._context is Context.IDENTITY and not self._is_option_in_identity(assignment):
            return
        if separator["element"] is not None or separator["element_pair"] is not None:
            if element := _ELEMENT_TEXT.match(text, position):
                yield from self._accept_value(name, *element.span(element.lastindex or 0))
        elif separator["encoded"]:
            yield from self._accept_value(name, position, self._find_value_end(_ENCODED_VALUE, position))
        elif not self._can_assign(assignment):
            return
        elif literal := read_quoted(text, position):
            yield from self._accept_literal(assignment, *literal)
        elif separator["blank"]:
            if self._takes_next_word(assignment) and not text.startswith("-", position):
                yield from self._accept_value(name, position, self._find_value_end(_BARE_VALUE, position))
            elif name.is_password and (word := _PASSWORD_IN_PROSE.match(text, position)):
                yield from self._accept_value(name, *word.span(1))
        elif text.startswith("`", position) and separator["space"]:
            yield from self._accept_value(
                name, position + 1, find_match_end(_TEMPLATE_TEXT, text, position + 1)
            )
        elif not (separator["comma"] or separator["call"] or self._sql.is_in_data_clause(assignment.start)):
            yield from self._find_unquoted_values(assignment)

    def _is_option_in_identity(self, assignment: _Assignment) -> bool:
        """In a name, `token=a` is a partition and `secret:A1` is a well, unless other options surround it."""
        separator, prefix = assignment.separator, assignment.prefix
        if separator["colon"]:
            return bool(separator["closing"])
        if not separator["equals"] or prefix:
            return True
        rest = self._text[separator.end() : separator.end() + SAMPLE_LENGTH]
        return ";" in rest or " " in rest

    def _can_assign(self, assignment: _Assignment) -> bool:
        """Return whether the separator binds the name to the next value, and does not just precede it."""
        separator, prefix, name = assignment.separator, assignment.prefix, assignment.name
        if separator["comma"]:
            return bool(separator["closing"]) and (
                name.startswith("--")
                or _SETTER_PREFIX.search(prefix) is not None
                or (name.count(".") > 1 and prefix[-2:-1] == "(" and "values" not in prefix.lower())
            )
        if separator["call"]:
            is_setter = _SETTER_NAME.search(name) is not None or prefix.endswith(").")
            return is_setter and not any(word in name.lower() for word in ("get", "read", "fetch", "load"))
        if separator["blank"]:
            if self._takes_next_word(assignment):
                return True
            if separator["closing"] in ('"', "`", "]") or self._sql.is_in_data_clause(assignment.start):
                return False  # a quoted identifier or a column
            # "Unexpected token 'x'" and "secret 'x' not found" are prose.
            is_specific = assignment.secret_name.certainty is Certainty.CERTAIN and name.lower() != "secret"
            is_specific = is_specific and not separator["closing"] and "\n" not in separator[0]
            is_option = (
                is_specific or (name.isupper() and not separator["closing"]) or self._sql.has_definition
            )
            return is_option and not prefix.lower().endswith(("secret ", "column ", "table "))
        if separator["equals"] in ("->", "<-"):
            return bool(separator["closing"]) or separator["equals"] == "<-"
        return True

    @staticmethod
    def _takes_next_word(assignment: _Assignment) -> bool:
        if assignment.separator["closing"] or "\n" in assignment.separator[0]:
            return False
        if assignment.separator.string.startswith("id=", assignment.separator.end()):
            return False  # Docker's `--secret id=name`
        is_flag = assignment.name.startswith("-") and assignment.name not in (
            "-pass",
            "--auth",
            "--secret-id",
        )
        is_property = assignment.starts_line and assignment.name.startswith(("spark.", "fs."))
        return is_flag or is_property or _WORD_VALUE_PREFIX.search(assignment.prefix) is not None

    def _is_column(self, assignment: _Assignment) -> bool:
        separator = assignment.separator
        if separator["equals"] in ("==", "===") or self._sql.is_in_data_clause(assignment.start):
            return True
        if separator["equals"] != "=":
            return False
        is_fragment = self._context is Context.SQL and not assignment.prefix
        return is_fragment or _COLUMN_PREFIX.search(assignment.prefix) is not None

    def _accept_literal(self, assignment: _Assignment, start: int, end: int) -> Iterator[Span]:
        name = assignment.secret_name
        if self._text.startswith("aws_", start) and "=" in self._text[start : start + 32]:
            return  # Redshift's CREDENTIALS is a list of options, each of which is scanned
        for span in self._accept_value(name, self._skip_scheme(start, end), end):
            value = self._text[span.start : span.end]
            is_generated = is_random(value) and not _PUBLIC_IDENTIFIER.fullmatch(value)
            if name.certainty is Certainty.CERTAIN or is_generated or not self._is_column(assignment):
                yield span

    def _find_unquoted_values(self, assignment: _Assignment) -> Iterator[Span]:
        text, name, position = self._text, assignment.secret_name, assignment.separator.end()
        is_colon = bool(assignment.separator["colon"])
        if is_colon and assignment.starts_line and _BLOCK_START.match(text, position):
            self._collect_nested_values(assignment, is_block=True)
        elif text.startswith(("{", "["), position) and not text.startswith(("{{", "{%"), position):
            if is_colon or text[position + 1 : position + 64].lstrip().startswith(("'", '"', "\\")):
                self._collect_nested_values(assignment, is_block=False)
            elif (braced := _BRACED_VALUE.match(text, position)) and not _is_variable(braced[1]):
                yield from self._accept_value(name, *braced.span(1))
        elif is_colon and assignment.name.lower().endswith("cookie"):
            yield from self._accept_value(name, position, self._find_value_end(_HEADER_VALUE, position))
        elif not _TEMPLATE_START.match(text, position, position + SAMPLE_LENGTH):
            start = self._skip_scheme(position, len(text))
            end = self._find_value_end(_BARE_VALUE, start)
            if start > position:
                if not text.startswith(("${", "{"), start) and "aws4" not in text[position:start].lower():
                    yield from self._accept_value(name, start, end)
            elif end > start and self._is_bare_credential(assignment, start, end):
                yield from self._accept_value(name, start, self._extend_over_spaces(assignment, end))

    def _collect_nested_values(self, assignment: _Assignment, is_block: bool) -> None:
        """Keep these spans apart, so that the scan still visits the names inside the container."""
        position = assignment.separator.end()
        if position < self._container_end:
            return
        name = assignment.secret_name
        if is_block:
            indentation = len(assignment.prefix.rpartition("\n")[2])
            spans, self._container_end = find_block_values(self._text, position, indentation, name)
        else:
            spans, self._container_end = find_bracketed_values(self._text, position, name)
        self._nested_spans += spans

    def _is_bare_credential(self, assignment: _Assignment, start: int, end: int) -> bool:
        value = self._text[start : min(end, start + SAMPLE_LENGTH)]
        prefix = assignment.prefix
        if prefix.endswith("/") and not prefix.endswith(" /") and "jdbc:" not in prefix.rpartition(" ")[2]:
            return False  # a partition directory or a file name
        if not is_credential(assignment.secret_name, value) or self._is_expression(assignment, value):
            return False
        if assignment.separator["colon"]:
            return self._is_header_or_yaml(assignment, value, end)
        if assignment.name in ("PWD", "OLDPWD") and value.startswith("/"):
            return False  # the shell's working directory
        return not prefix.endswith(("'%", "${")) and assignment.separator["equals"] not in ("==", "===", "->")

    def _is_header_or_yaml(self, assignment: _Assignment, value: str, end: int) -> bool:
        """Tell `password: x` from prose, type annotations and identifiers that contain a colon."""
        separator, prefix = assignment.separator, assignment.prefix
        if _TYPE_NAME.match(value) or prefix.endswith((":", "${")):
            return False
        if separator["closing"]:
            return value.isdigit() or has_digit_or_symbol(value)
        is_certain = assignment.secret_name.certainty is Certainty.CERTAIN
        is_header = "-" in assignment.name or assignment.name.lower() == "authorization"
        if separator[0] == ":" and not is_header:
            return is_random(value) or (is_certain and len(value) >= 6 and has_digit_or_symbol(value))
        is_last_word = self._text[end : end + 1] in ("", "\n", "\r", "'", '"', ",", "}", "\\")
        if assignment.starts_line:
            return (
                is_last_word or (is_certain and not assignment.name.istitle()) or has_digit_or_symbol(value)
            )
        if len(value) >= 6 and has_digit_or_symbol(value):
            return True
        return is_last_word and (is_header or (is_certain and assignment.name.lower() != "secret"))

    def _is_expression(self, assignment: _Assignment, value: str) -> bool:
        """Return whether the unquoted `value` is code or a column that yields a credential."""
        separator, start = assignment.separator, assignment.separator.end()
        if assignment.prefix.endswith(("?", "&", ";")) and not separator["space"]:
            return False
        if _CALL_OR_SUBSCRIPT.match(self._text, start, start + SAMPLE_LENGTH):
            return True
        if not _IDENTIFIER.fullmatch(value):
            return False
        is_argument = assignment.prefix.rstrip().endswith(("(", ",", "{"))
        is_argument = is_argument and self._text.startswith((",", ")", "}"), start + len(value))
        if separator["space"] or is_argument or separator["closing"] or self._is_column(assignment):
            if _is_variable(value) and (is_argument or not value.isalpha() or "." in assignment.name):
                return True
            if "." in value and not has_digit_or_symbol(value):
                return True
        is_shell_variable = assignment.name.isupper() and not separator["space"]
        return (
            self._is_code
            and not is_shell_variable
            and not assignment.name.startswith("-")
            and not any(is_inside_quotes(self._text, start, quote) for quote in "'\"")
            and not (separator["colon"] and has_digit_or_symbol(value))
        )

    @functools.cached_property
    def _is_code(self) -> bool:
        return self._context is Context.CODE or _CODE.search(self._text) is not None

    def _extend_over_spaces(self, assignment: _Assignment, end: int) -> int:
        """In a property line and in an ODBC option, a value can contain spaces."""
        if assignment.prefix.rstrip().endswith(";") or not assignment.prefix:
            end = find_match_end(_REST_OF_OPTION, self._text, end)
        is_property = assignment.starts_line and not assignment.name.startswith("-")
        return find_match_end(_REST_OF_LINE, self._text, end) if is_property else end

    def _skip_scheme(self, start: int, end: int) -> int:
        scheme = _SCHEME.match(self._text, start, end)
        return scheme.end() if scheme else start

    def _find_value_end(self, pattern: re.Pattern[str], start: int) -> int:
        # A value that starts inside the previous one ends with it. Reading it again would be quadratic.
        previous_start, previous_end = self._value_bounds.get(pattern, (0, 0))
        if previous_start <= start < previous_end - SAMPLE_LENGTH:
            return previous_end
        end = find_match_end(pattern, self._text, start)
        self._value_bounds[pattern] = start, end
        return end

    def _accept_value(self, name: SecretName, start: int, end: int) -> Iterator[Span]:
        if is_credential(name, self._text[start : min(end, start + SAMPLE_LENGTH + 1)]):
            # `?pass=morning` could identify a resource, so only a certain password goes without a tag.
            yield Span(start, end, name == PASSWORD)


def _is_variable(value: str) -> bool:
    """Return whether `value` is the name of a variable that holds a credential, such as `db_password`."""
    lowered = value.lower()
    has_keyword = lowered == "pw" or any(keyword in lowered for keyword in NAME_KEYWORDS)
    return has_keyword and not has_digit_or_symbol(value) and " " not in value
