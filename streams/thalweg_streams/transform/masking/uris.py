"""Credentials in the user information, path or signature of a URI."""

import re
from collections.abc import Iterator

from thalweg_streams.transform.masking.spans import Span
from thalweg_streams.transform.masking.values import has_digit_or_symbol, is_placeholder, is_random

URI_KEYWORDS = ("sig=", "signature", "hooks.", "/webhook", "key=", "code=", "telegram")

_PASSWORD = (
    r"""(?P<password>(?:\{\{[^{}]{0,256}+\}\}|[^\s@]{1,1024}+)(?:@[^\s@/?#;,'"]{0,256}+(?=@)){0,8})(?=@)"""
)
# Passwords are often left unescaped. A port before a path with an @ in it is not a password.
_USER_AND_PASSWORD = re.compile(
    r"""://(?P<user>[^\s/:?#;,'"\[]{0,256}+):(?!(?:\d{1,5}|\$?\{\w++\})(?:[/?#;,'")]|$)|//)""" + _PASSWORD,
    re.ASCII,
)
_ORACLE_LOGIN = re.compile(r"(?i:jdbc:oracle):\w{1,8}:[^\s/@]{1,256}+/" + _PASSWORD, re.ASCII)
# The data source names of Go's MySQL driver have no scheme.
_GO_LOGIN = re.compile(r"(?<![\w.-])[\w.-]{1,64}+:(?P<password>[^\s@]{1,256}+)@(?:tcp|unix)\(", re.ASCII)
_USER_ONLY = re.compile(
    r"(?i:https?|rediss?|nats)://(?P<user>[^\s/:@?#;,'\"]{1,1024}+)(?::(?:x-oauth-basic)?)?@(?P<host>[\w.-]{0,256}+)",
    re.ASCII,
)
_TOKEN_IN_URI = re.compile(
    r"""(?:[?&;](?i:sig)=|\Asig=|[?&](?i:signature)=|,[ ]?Signature=(?=\w{16})
          |api\.telegram\.org/bot[0-9]{1,16}:(?=[\w-]{16})
          |hooks\.slack\.com/(?:services|workflows|triggers)/
          |discord(?:app)?\.com/api/webhooks/[0-9]{1,32}/
          |hooks\.zapier\.com/hooks/catch/
          |\.office\.com/webhook(?:b2)?/)
        (?P<token>[^\s&;'"<>\\)]++)
      | [?&](?:key|code)=(?P<candidate>[\w%+/=.-]++)""",
    re.ASCII | re.VERBOSE,
)


def find_userinfo_secrets(text: str) -> Iterator[Span]:
    """Yield the passwords before an @, and the tokens that an HTTP URL has instead of a user."""
    for login in _USER_AND_PASSWORD.finditer(text):
        password = login["password"]
        # In `abfss://container@account:443/a@b`, the colon belongs to the host.
        is_other_uri = "://" in password or ("@" in login["user"] and password.startswith("/"))
        if not (is_other_uri or is_placeholder(password) or password == "x-oauth-basic"):
            yield Span(*login.span("password"), is_password=True)
        elif is_other_uri and (start := text.rfind("://", *login.span())) > login.start():
            inner = _USER_AND_PASSWORD.match(text, start)
            if inner and not is_placeholder(inner["password"]):
                yield Span(*inner.span("password"), is_password=True)
    for pattern, keyword in ((_ORACLE_LOGIN, ":"), (_GO_LOGIN, "(")):
        for login in pattern.finditer(text) if keyword in text else ():
            if not (is_placeholder(login["password"]) or login["password"].startswith("//")):
                yield Span(*login.span("password"), is_password=True)
    for login in _USER_ONLY.finditer(text):
        if _is_token(login["user"], login["host"]):
            yield Span(*login.span("user"))


def _is_token(user: str, host: str) -> bool:
    """Return whether `user` is a token, and not a user name such as `jane.doe`."""
    if is_placeholder(user) or host.endswith(("bitbucket.org", "dev.azure.com", ".windows.net")):
        return is_random(user)
    is_mixed_case = not (user.islower() or user.istitle())
    is_long = len(user) >= (20 if "." in user or "-" in user else 11)
    return is_long or (len(user) >= 7 and (has_digit_or_symbol(user) or is_mixed_case))


def find_uri_tokens(text: str) -> Iterator[Span]:
    """Yield the signatures of presigned URLs, the secret paths of webhooks, and generated keys."""
    for match in _TOKEN_IN_URI.finditer(text):
        if match["token"]:
            if not (is_placeholder(match["token"]) or match["token"].startswith("{{")):
                yield Span(*match.span("token"))
        elif is_random(match["candidate"]) and not re.search(r"\.\w{1,8}\Z", match["candidate"][-9:]):
            yield Span(*match.span("candidate"))
