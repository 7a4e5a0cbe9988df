"""The location of a credential in a string, and what replaces it."""

import hmac
import re
from collections.abc import Iterable
from typing import NamedTuple

MASK = "***"
_TAG_LENGTH = 12
MASK_PATTERN = re.compile(rf"\*{{3,}}+(?:[0-9a-f]{{{_TAG_LENGTH}}})?")


class Span(NamedTuple):
    start: int
    end: int
    is_password: bool = False


def create_tagged_mask(secret: str, identity_key: bytes) -> str:
    """Return a mask that is unique to `secret`. Without `identity_key`, it cannot confirm a guess."""
    return MASK + hmac.digest(identity_key, b"masking:" + secret.encode(), "sha256").hex()[:_TAG_LENGTH]


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the union of `spans` in order. A password stays one if it merely contains another span."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, not span.is_password)):
        if not merged or span.start > merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            merged[-1] = Span(merged[-1].start, span.end, merged[-1].is_password and span.is_password)
    return merged


def replace_spans(text: str, spans: Iterable[Span], identity_key: bytes | None) -> str:
    """Mask the ordered `spans` of `text`. With an `identity_key`, all but passwords get a tag."""
    pieces, position = [], 0
    for start, end, is_password in spans:
        if identity_key is None or is_password:
            pieces += [text[position:start], MASK]
        else:
            pieces += [text[position:start], create_tagged_mask(text[start:end], identity_key)]
        position = end
    return "".join([*pieces, text[position:]])
