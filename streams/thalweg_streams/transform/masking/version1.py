"""Masking rules of version 1. Frozen: a replay of a stored delivery must give the same bytes."""

import functools
import re
from typing import Any

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from thalweg_schemas import lossless_json
from thalweg_schemas.json_schema import JsonPath
from thalweg_schemas.validation_issues import IssueCode
from thalweg_streams.transform.issues import ValidationReport

MASK = "***"

_SECRET_WORDS = ("password", "passwd", "passphrase", "secret", "secrets")
_SECRET_LAST_WORDS = ("pwd", "token", "credential", "credentials", "authorization")
_KEY_QUALIFIERS = ("api", "access", "account", "private", "secret", "signing", "encryption")
_SECRET_KEYS = tuple(qualifier + "key" for qualifier in _KEY_QUALIFIERS)
# `password_file` and `secret_name` describe a secret, and do not contain one.
_DESCRIPTORS = {
    *("name", "names", "id", "arn", "file", "path", "dir", "url", "uri", "type"),
    *("provider", "backend", "class", "enabled", "policy", "length", "version"),
}

# Every rule below requires one of these keywords or an @, so one scan excludes most events.
# The @ is searched separately: a one-byte keyword makes the automaton seven times slower.
_KEYWORD_AUTOMATON = BytesAhoCorasick(
    [b"pass", b"pwd", b"secret", b"token", b"credential", b"authoriz", b"identified", b"sig="]
    + [
        f"{qualifier}{separator}key".encode()
        for qualifier in _KEY_QUALIFIERS
        for separator in ("", "_", "-", ".", " ")
    ],
    matchkind=MatchKind.LeftmostFirst,
    implementation=Implementation.DFA,
)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,200}+)"
_QUOTED = "'[^']*+'|\"[^\"]*+\""
_ANY_VALUE = rf"""{_QUOTED}|\{{[^{{}}]*+\}}|[^\s&;'"]++"""


class _Rule:
    """Masks a `value` that follows `prefix`. If `prefix` has a `name` group, it must be a secret name."""

    def __init__(self, prefix: str, value: str) -> None:
        self.prefix = re.compile(prefix, re.IGNORECASE)
        self.value = re.compile(value)


# Passwords are often left unescaped. A port before a path with an @ in it is not a password.
_URI_PASSWORD = _Rule(
    r"://[^\s/:@?#]{0,256}+:(?!\d{1,5}(?:[/?#;,]|$))|jdbc:oracle:\w{1,8}:[^\s/@]{1,256}+/",
    r"[^\s@]{1,1024}+(?:@[^\s@/?#;,]{0,256}+(?=@)){0,8}(?=@)",
)
_CONNECTION_OPTION = _Rule(rf"[?&]sig=|(?:[?&]|;\s{{0,8}}+){_NAME}\s{{0,8}}+=\s{{0,8}}+", _ANY_VALUE)
_LITERAL = _Rule(rf"{_NAME}(?:\s{{0,8}}+=\s{{0,8}}+| )(?=')", _QUOTED)
_IDENTIFIED_BY = _Rule(r"\bidentified by ", _QUOTED)
_MEMBER = _Rule(rf"{_NAME}\\?['\"]\s{{0,8}}+:\s{{0,8}}+\\?", _QUOTED)
_PROPERTY = _Rule(rf"\A{_NAME}=", r"[^\n;&]++\Z")
_ASSIGNMENT = _Rule(rf"{_NAME}=", _ANY_VALUE)
_HEADER = _Rule(r"\bauthorization: (?:bearer|basic) ", r"[^\s'\"]++")

# In a name or in SQL, `password=x` is a partition or a comparison of columns.
_IDENTITY_RULES = (_URI_PASSWORD, _CONNECTION_OPTION)
_SQL_RULES = (*_IDENTITY_RULES, _LITERAL, _IDENTIFIED_BY)
_TEXT_RULES = (*_SQL_RULES, _MEMBER, _PROPERTY, _ASSIGNMENT, _HEADER)
_RULES_BY_KEY = {
    "namespace": _IDENTITY_RULES,
    "name": _IDENTITY_RULES,
    "field": _IDENTITY_RULES,
    "query": _SQL_RULES,
}


class Version1Masker:
    """Masks OpenLineage events only, and has no workspace rules."""

    def mask_openlineage_event(self, event: dict[str, Any], encoded: bytes, report: ValidationReport) -> bool:
        if not _has_keyword(encoded):
            return False
        warning_count = report.warning_count
        _mask_object(event, (), report)
        return report.warning_count > warning_count

    def mask_document(self, document: Any, encoded: bytes, report: ValidationReport) -> tuple[Any, bool]:
        return document, False


def _has_keyword(text: bytes) -> bool:
    return b"@" in text or bool(_KEYWORD_AUTOMATON.find_matches_as_indexes(text.lower()))


def _mask_object(node: dict[str, Any], path: JsonPath, report: ValidationReport) -> None:
    # A tag such as {"key": "secret", "value": "true"} classifies data.
    is_pair = "value" in node and path[-2:-1] != ("tags",)
    labels = [label for label in (node.get("name"), node.get("key")) if is_pair and isinstance(label, str)]
    for key, value in list(node.items()):
        if "://" in key and (masked_key := _mask_text(key, _IDENTITY_RULES)) != key:
            report.add_warning(
                path,
                "had a credential in the name of a member, which was masked",
                IssueCode.CREDENTIAL_MASKED,
            )
            del node[key]
            key = masked_key
        names = [key, *labels] if key == "value" else [key]
        node[key] = _mask_value(value, names, (*path, key), report)


def _mask_value(value: Any, names: list[str], path: JsonPath, report: ValidationReport) -> Any:
    if isinstance(value, dict):
        # Prefilter the top levels only: below them, encoding each subtree costs more than it saves.
        if len(path) > 4 or _has_keyword(lossless_json.encode(value)):
            _mask_object(value, path, report)
    elif isinstance(value, list):
        value[:] = [_mask_value(item, names, (*path, index), report) for index, item in enumerate(value)]
    elif isinstance(value, str) and value:
        masked = value
        if any(_is_secret(name, value) for name in names):
            masked = MASK
        elif _has_keyword(value.encode()):
            masked = _mask_text(value, _RULES_BY_KEY.get(names[0], _TEXT_RULES))
        if masked != value:
            consequence = ", and that changes the identity" if names[0] in ("namespace", "name") else ""
            report.add_warning(
                path, f"held a credential, which was masked{consequence}", IssueCode.CREDENTIAL_MASKED
            )
        return masked
    return value


def _mask_text(text: str, rules: tuple[_Rule, ...]) -> str:
    for rule in rules:
        pieces, position = [], 0
        for prefix in rule.prefix.finditer(text):
            start, name = prefix.end(), prefix.groupdict().get("name")
            if start < position or (name and not _is_secret(name, text[start : start + 1])):
                continue
            if value := rule.value.match(text, start):
                quote_length = int(len(value[0]) > 1 and value[0][0] + value[0][-1] in ("''", '""', "{}"))
                if len(value[0]) > 2 * quote_length:
                    pieces += [text[position : start + quote_length], MASK]
                    position = value.end() - quote_length
        text = "".join([*pieces, text[position:]])
    return text


def _is_secret(name: str, value: str) -> bool:
    if name in ("PWD", "OLDPWD") and value.startswith("/"):
        return False  # the shell's working directory
    return _is_secret_name(name[-256:])


@functools.lru_cache(4096)
def _is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or not _has_keyword(name.encode()):
        return False
    if words[-1] in _DESCRIPTORS:
        return False
    words_and_pairs = [*words, *map(str.__add__, words, words[1:], strict=False)]
    return (
        words[-1] == "pass"
        or words[-1].endswith(_SECRET_LAST_WORDS)
        or any(word.endswith(_SECRET_WORDS) for word in words)
        or any(word.endswith(_SECRET_KEYS) for word in words_and_pairs)
    )
