"""The limits that a ClickHouse server puts on an HTTP request, so that the embedded one refuses the same."""

from collections.abc import Sequence
from typing import NamedTuple

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from thalweg_local.clickhouse.engine import Engine, Session


class HttpLimits(NamedTuple):
    """Each field is the name of a ClickHouse setting that a request cannot change."""

    http_max_uri_size: int
    http_max_fields: int
    http_max_field_name_size: int
    http_max_field_value_size: int

    @classmethod
    def load(cls, engine: Engine) -> HttpLimits:
        """Return the engine's defaults, which are those of a server of its version."""
        sql = "SELECT " + ", ".join(f"getSetting('{name}')" for name in cls._fields)
        return cls(*map(int, engine.run(Session("", ()), [sql.encode()], {}, "TSV").body.split()))

    def validate_query_string(self, query_string: bytes) -> None:
        """Raise RuntimeError for a URI that a server refuses. It measures fields before it decodes them."""
        if len(query_string) + len("/?") > self.http_max_uri_size:
            raise _create_form_error("The URI is too long", "http_max_uri_size", self.http_max_uri_size)
        if len(query_string) > min(self.http_max_fields, self.http_max_field_name_size):
            self.validate_fields([field.partition(b"=")[::2] for field in query_string.split(b"&")])

    def validate_fields(self, fields: Sequence[tuple[bytes, bytes]]) -> None:
        if len(fields) > self.http_max_fields:
            raise _create_form_error("Too many form fields", "http_max_fields", self.http_max_fields)
        if any(len(name) > self.http_max_field_name_size for name, _ in fields):
            raise _create_form_error(
                "Field name too long", "http_max_field_name_size", self.http_max_field_name_size
            )
        if any(len(value) > self.http_max_field_value_size for _, value in fields):
            raise _create_form_error(
                "Field value too long", "http_max_field_value_size", self.http_max_field_value_size
            )


class LongUriProtocol(HttpToolsProtocol):
    """httptools cannot parse a URL of more than 64 KiB, and a server accepts 1 MiB."""

    def on_headers_complete(self) -> None:
        self.url, _, query_string = self.url.partition(b"?")
        super().on_headers_complete()
        self.scope["query_string"] = query_string


def _create_form_error(problem: str, setting: str, limit: int) -> RuntimeError:
    return RuntimeError(f"Code: 1000. DB::Exception: {problem} ({setting} is {limit}). (POCO_EXCEPTION)")
