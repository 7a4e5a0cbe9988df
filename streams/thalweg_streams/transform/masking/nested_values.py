"""Values below a secret name: in the event itself, and in JSON or YAML that a string embeds."""

import re

from thalweg_streams.transform.masking.literals import read_quoted
from thalweg_streams.transform.masking.names import Certainty, SecretName, is_descriptor
from thalweg_streams.transform.masking.spans import Span
from thalweg_streams.transform.masking.values import is_credential

_VALUE_KEYS = ("value", "val", "data", "plaintext", "default")
_BRACKET_OR_QUOTE = re.compile(r"""[\[\]{}]|\\{0,7}+['"]""")
_AFTER_LITERAL = re.compile(r"""\\{0,7}+['"]?(?P<colon>\s*+:)?""")
_YAML_LINE = re.compile(
    r"""[^\n]*+\n(?P<indentation>[ \t]*+)(?P<item>-[ ]++)?(?:(?P<key>[\w.-]++):(?=\s)[ ]*+)?
        ['"]?(?P<value>[^\r\n'"]*+)""",
    re.ASCII | re.VERBOSE,
)


def inherit_name(parent: SecretName, key: str) -> SecretName | None:
    """Return how to treat the member `key` of an object that is assigned to the secret name `parent`."""
    if key.lower() in _VALUE_KEYS:
        return parent
    if is_descriptor(key):
        return None
    # An object called `token` or `auth` is often no credential, so its members must look like one.
    certainty = Certainty.LIKELY if parent.certainty is Certainty.CERTAIN else parent.certainty
    if parent.certainty is Certainty.POSSIBLE:
        certainty = Certainty.UNLIKELY
    return SecretName(certainty)


def find_bracketed_values(text: str, position: int, name: SecretName) -> tuple[list[Span], int]:
    """Return the credentials in the object or array that opens at `position`, and where it ends."""
    spans: list[Span] = []
    depth, key = 0, "value"
    while token := _BRACKET_OR_QUOTE.search(text, position):
        position = token.end()
        if token[0] in "[]{}":
            depth += 1 if token[0] in "[{" else -1
            if depth == 0:
                return spans, position
        elif (literal := read_quoted(text, token.start())) and (
            after := _AFTER_LITERAL.match(text, literal.end)
        ):
            content, position = text[literal.start : literal.end], max(position, after.end())
            if after["colon"]:
                key = content
            elif (member := inherit_name(name, key)) and is_credential(member, content):
                spans.append(Span(*literal, member.is_password))
    return spans, len(text)


def find_block_values(text: str, position: int, indentation: int, name: SecretName) -> tuple[list[Span], int]:
    """Return the credentials in the YAML block below a key that has `indentation`, and where it ends."""
    spans = []
    while line := _YAML_LINE.match(text, position):
        if len(line["indentation"]) + bool(line["item"]) <= indentation:
            break
        position, member = line.end(), inherit_name(name, line["key"] or "value")
        if member and line["value"] not in ("|", ">") and is_credential(member, line["value"]):
            spans.append(Span(*line.span("value"), member.is_password))
    return spans, position
