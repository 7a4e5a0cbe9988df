"""Browser sessions: a cookie that contains the encrypted token.

Browsers send a cookie to every port of a host. Encryption prevents another server on that host from
extracting the token and writing events with it.
"""

import base64
from hashlib import sha256

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from starlette.requests import Request
from starlette.responses import Response

from thalweg_http.errors import ApiError
from thalweg_infra.auth.verifier import TokenVerifier

_MAX_COOKIE_BYTES = 4_000
_MAX_SESSION_SECONDS = 7 * 86_400


class SessionCookies:
    def __init__(self, verifier: TokenVerifier, log_id: str) -> None:
        self._verifier = verifier
        # The name depends on `log_id`, because several deployments can share a host.
        self._cookie_name = f"thalweg_{sha256(log_id.encode()).hexdigest()[:8]}"

    def set_cookie(
        self, request: Request, response: Response, signed_token: bytes, lifetime_seconds: int
    ) -> None:
        ciphertext = self._create_cipher().encrypt(signed_token).decode().rstrip("=")
        if len(ciphertext) > _MAX_COOKIE_BYTES:
            raise ApiError(
                "validation_error",
                f"The encrypted token exceeds the cookie limit of {_MAX_COOKIE_BYTES} bytes.",
            )
        is_https = request.headers.get("origin", "").startswith("https:")  # a proxy terminates TLS
        max_age = min(lifetime_seconds, _MAX_SESSION_SECONDS)
        response.set_cookie(
            self._cookie_name, ciphertext, max_age, secure=is_https, httponly=True, samesite="strict"
        )

    def delete_cookie(self, response: Response) -> None:
        response.delete_cookie(self._cookie_name, httponly=True, samesite="strict")

    def get_token(self, request: Request) -> bytes | None:
        """Return the signed token, or None without a cookie.

        Raise ApiError if the cookie is invalid or expired, or if the request is cross-origin.
        """
        if (ciphertext := request.cookies.get(self._cookie_name)) is None:
            return None
        require_same_origin(request)
        try:
            return self._create_cipher().decrypt(
                ciphertext + "=" * (-len(ciphertext) % 4), _MAX_SESSION_SECONDS
            )
        except InvalidToken, ValueError:
            raise ApiError("unauthorized", "The session cookie is invalid or has expired.") from None

    def _create_cipher(self) -> MultiFernet:
        keys = (
            sha256(b"thalweg session " + key.encode()).digest() for key in self._verifier.get_signing_keys()
        )
        return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])


def require_same_origin(request: Request) -> None:
    """Reject cross-origin requests (CSRF).

    `SameSite=Strict` does not cover other ports or subdomains, so non-GET requests need the `Thalweg-UI`
    header, which forces a CORS preflight.
    """
    is_cross_origin = request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    if is_cross_origin or (request.method != "GET" and "thalweg-ui" not in request.headers):
        raise ApiError(
            "unauthorized", "A session is valid only for same-origin requests from the Thalweg UI."
        )
