"""Credentials that their own format identifies: vendors' tokens and private key files."""

import re
from collections.abc import Iterator

from thalweg_streams.transform.masking.spans import Span
from thalweg_streams.transform.masking.values import is_placeholder, is_random

# Each format, after the lower-case keywords of which every match contains one.
_FORMATS: dict[tuple[str, ...], str] = {
    ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"): r"gh[pousr]_[A-Za-z0-9]{20,}+",
    ("_pat",): r"github_pat_\w{20,}+|dckr_pat_[\w-]{20,}+",
    ("glpat-", "glrt-", "gldt-", "glptt-"): r"gl(?:pat|rt|dt|ptt)-[\w-]{16,}+(?:\.\w++)*+",
    ("xox", "xapp-"): r"(?:xox[abeprs]|xapp)-[0-9][A-Za-z0-9-]{9,}+",
    ("k_live_", "k_test_", "whsec_"): r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}+",
    ("sk-",): r"sk-(?:(?:proj|ant|svcacct)-[\w-]{20,}+|[A-Za-z0-9]{32,}+)",
    ("aiza", "ya29.", "gocspx-"): r"AIza[\w-]{30,}+|ya29\.[\w.-]{20,}+|GOCSPX-[\w-]{20,}+",
    ("dapi",): r"dapi[0-9a-f]{32,}+(?:-[0-9]++)?",
    ("hvs.", "hvb."): r"hv[sb]\.(?=[a-z_]{0,64}+[A-Z0-9])[\w-]{20,}+",
    ("eyj",): r"eyJ[\w-]{8,}+(?:\.[\w-]*+){2,4}+",
    ("akia", "asia"): r"(?:AKIA|ASIA(?=[A-Z]{0,15}[0-9]))[A-Z0-9]{16}(?!\w)",
    ("npm_", "hf_", "pypi-"): r"(?:npm|hf)_[A-Za-z0-9]{30,}+|pypi-AgE[\w-]{30,}+",
    ("sg.",): r"SG\.[\w-]{20,24}+\.[\w-]{39,}+",
    ("shpat_", "dop_v1_"): r"(?:shpat|dop_v1)_[0-9a-f]{32,}+",
    ("secret-key-1",): r"AGE-SECRET-KEY-1[0-9A-Z]{50,}+",
}
TOKEN_KEYWORDS = (*(keyword for keywords in _FORMATS for keyword in keywords), "bearer")

# No match starts inside a run of token characters, so that a failed one is not retried from within.
_TOKEN = re.compile(
    rf"(?:(?<![A-Za-z0-9])|(?<=\\n)|(?<=%3D))(?!(?<=[_-])eyJ)(?:{'|'.join(_FORMATS.values())})", re.ASCII
)
_AWS_SECRET_AFTER_ID = re.compile(r"""[\s'",:]{1,16}+([A-Za-z0-9/+]{40})(?![\w/+])""", re.ASCII)
_BEARER = re.compile(r"\b[Bb]earer ([\w+/=.~-]++)", re.ASCII)
_KEY_HEADER = re.compile(
    r"-{4,5} ?BEGIN [A-Z0-9 ]{0,32}PRIVATE KEY(?: BLOCK)? ?-{4,5}(?:\s|\\{1,4}+[nr])*+"
    r"|Private-Lines: \d++\s++",
    re.ASCII,
)
_KEY_FOOTER = re.compile(r"-{4,5} ?(?:END|BEGIN) |Private-MAC:|\Z")
_KEY_CONTENT = re.compile(r"[A-Za-z0-9]")
_TRUNCATED_KEY = re.compile(r"(?:[\w+/=:,.\s-]|\\++[nr/])*+", re.ASCII)
_TRAILING_SPACE = re.compile(r"(?:\s|\\{1,4}[nr]){1,32}\Z")


def find_formatted_tokens(text: str) -> Iterator[Span]:
    for token in _TOKEN.finditer(text):
        yield Span(*token.span())
        if token[0].startswith(("AKIA", "ASIA")) and (key := _AWS_SECRET_AFTER_ID.match(text, token.end())):
            yield Span(*key.span(1))
    for header in _BEARER.finditer(text):
        if is_random(header[1]):
            yield Span(*header.span(1))


def find_private_keys(text: str) -> Iterator[Span]:
    """Yield the bodies of PEM, OpenSSH, PGP and PuTTY private keys. Headers and footers stay."""
    position = 0
    while header := _KEY_HEADER.search(text, position):
        start = header.end()
        footer = _KEY_FOOTER.search(text, start)
        position = end = footer.start() if footer else len(text)
        if end == len(text) and (body := _TRUNCATED_KEY.match(text, start)):
            end = body.end()
        if space := _TRAILING_SPACE.search(text, max(start, end - 64), end):
            end = space.start()
        if _KEY_CONTENT.search(text, start, end) and not is_placeholder(text[start:end]):
            yield Span(start, end)
