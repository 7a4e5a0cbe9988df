"""Where a quoted or unquoted value ends, in the syntaxes of SQL, shells, JSON and programming languages."""

import functools
import re
from typing import NamedTuple

_OPENING_QUOTE = re.compile(
    r"""(?:[NnEerbuf]|U&|\$)?(?P<quote>'''(?!')|\"\"\"|''(?=\w)|\\{0,7}+['"])|(?P<other>\$\w{0,32}\$|&quot;)""",
    re.ASCII,
)
_PLAIN_BODIES = {quote: re.compile(rf"(?s:[^{quote}\\]++|\\.|{quote * 2})*+(?={quote})") for quote in "'\""}
_REST_OF_LINE = re.compile(r"[^\r\n]*+")
_CONCATENATION = re.compile(r"\s|\|\||[+,;)%\]}.]|\Z")
_MAX_LOOKBEHIND = 256
_MAX_DOLLAR_QUOTED_LENGTH = 4096


class Literal(NamedTuple):
    start: int  # of the content, without the quotes
    end: int


@functools.cache
def _compile_closing_quote(quote: str) -> re.Pattern[str]:
    return re.compile(r"(?<!\\)" + re.escape(quote))


def is_inside_quotes(text: str, position: int, quote: str) -> bool:
    """Return whether an odd number of `quote` precedes `position` in its line."""
    start = max(position - _MAX_LOOKBEHIND, 0)
    start = max(start, text.rfind("\n", start, position))
    return text.count(quote, start, position) % 2 == 1


def read_quoted(text: str, position: int) -> Literal | None:
    """Return the string literal that opens at `position`, if any.

    The literal is empty if the quote there closes an enclosing one, as in `'password=' || x`.
    """
    if not (opening := _OPENING_QUOTE.match(text, position)):
        return None
    quote, start = opening["quote"] or opening["other"], opening.end()
    if opening["other"]:
        end = text.find(quote, start, start + _MAX_DOLLAR_QUOTED_LENGTH)
        return Literal(start, end) if end >= 0 else None
    if _CONCATENATION.match(text, start) and is_inside_quotes(text, position, quote):
        return Literal(start, start)
    if quote in _PLAIN_BODIES:
        body = _PLAIN_BODIES[quote].match(text, start)
        end = body.end() if body else text.find(quote, start)
    else:
        closing = _compile_closing_quote(quote).search(text, start)
        end = closing.start() if closing else -1
    # A truncated message has no closing quote.
    return Literal(start, end if end >= 0 else find_match_end(_REST_OF_LINE, text, start))


def find_match_end(pattern: re.Pattern[str], text: str, position: int) -> int:
    """Return where `pattern` ends if it matches at `position`, else `position`."""
    match = pattern.match(text, position)
    return match.end() if match else position
