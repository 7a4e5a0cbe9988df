"""Credentials that SQL functions, library calls and login statements take by position."""

import re
from collections.abc import Iterator

from thalweg_streams.transform.masking.literals import read_quoted
from thalweg_streams.transform.masking.spans import Span
from thalweg_streams.transform.masking.values import is_placeholder

POSITIONAL_KEYWORDS = (
    *("crypt(", "sql(", "remote(", "remotesecure(", "s3(", "gcs(", "auth", "getconnection(", "credential"),
    *("login", ".logon", "connect ", "pass"),
)

_FLAGS = re.ASCII | re.IGNORECASE
_ARGUMENT_INDEXES = {
    **dict.fromkeys(("mysql", "postgresql", "remote", "remotesecure"), 4),
    **dict.fromkeys(("s3", "gcs", "getconnection"), 2),
    **dict.fromkeys(("pgp_sym_encrypt", "pgp_sym_decrypt", "aes_encrypt", "aes_decrypt"), 1),
    **dict.fromkeys(("auth", "basic_auth", "http_auth", "basicauth", "httpbasicauth", "httpdigestauth"), 1),
    **dict.fromkeys(("login", "plaincredentials", "basicawscredentials", "usernamepasswordcredentials"), 1),
}
_CALL = re.compile(rf"\b({'|'.join(_ARGUMENT_INDEXES)})(?: ?= ?)?\(\s*+", _FLAGS)
_ARGUMENT = re.compile(r"(?:'[^']{0,512}+'|\([^()]{0,128}+\)|[^,()']{1,256}+){1,8}+,\s*+")
# Without credentials, ClickHouse's s3() has a format and a list of columns in their positions.
_COLUMN_LIST_OR_FORMAT = re.compile(r"\w++ \w|(?:CSV|TSV|JSON|Parquet|ORC|Avro|TabSeparated|auto)", re.ASCII)
_STATEMENTS = re.compile(
    r"""\.logon[ ]++[^\s,]{1,256}+,[ ]*+([^\s;,]++)
      | (?:^|;)[ ]*+connect[ ]++\w{1,128}+/([^\s@;/]++)
      | \bvault[ ]login[ ]++([^\s'"=-][^\s'"=]*+)(?!=)
      | \bhtpasswd[ ]++-[a-z]{0,8}b[a-z]{0,8}+(?:[ ]++[^\s|;&>]{1,256}+){1,2}[ ]++([^\s|;&>]++)
      | \bmachine\s++\S{1,256}+\s++login\s++\S{1,256}+\s++password\s++(\S++)""",
    _FLAGS | re.VERBOSE | re.MULTILINE,
)


def find_positional_secrets(text: str) -> Iterator[Span]:
    for call in _CALL.finditer(text):
        if span := _read_argument(text, call.end(), _ARGUMENT_INDEXES[call[1].lower()]):
            yield span
    for statement in _STATEMENTS.finditer(text):
        if not is_placeholder(statement[group := statement.lastindex or 0].strip("'\"")):
            yield Span(*statement.span(group), is_password=True)


def _read_argument(text: str, position: int, index: int) -> Span | None:
    for _ in range(index):
        if not (argument := _ARGUMENT.match(text, position)):
            return None
        position = argument.end()
    literal = read_quoted(text, position)
    if literal is None or is_placeholder(text[literal.start : literal.end]):
        return None
    if index == 2 and _COLUMN_LIST_OR_FORMAT.match(text, *literal):
        return None
    return Span(*literal, is_password=True)
