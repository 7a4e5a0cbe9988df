"""Classification of ClickHouse failures into transient errors and errors that a retry would repeat."""

import re

from thalweg_infra.errors import ConfigurationError, UnavailableError

# On a replicated table these last milliseconds: another insert awaits its quorum, or a replica lags.
QUORUM_ERRORS = {286: "UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE", 289: "REPLICA_IS_NOT_IN_QUORUM"}
TRANSIENT_ERRORS = QUORUM_ERRORS | {
    159: "TIMEOUT_EXCEEDED",
    202: "TOO_MANY_SIMULTANEOUS_QUERIES",
    209: "SOCKET_TIMEOUT",
    210: "NETWORK_ERROR",
    218: "TABLE_IS_DROPPED",
    225: "NO_ZOOKEEPER",
    236: "ABORTED",
    242: "TABLE_IS_READ_ONLY",
    243: "NOT_ENOUGH_SPACE",
    244: "UNEXPECTED_ZOOKEEPER_ERROR",
    252: "TOO_MANY_PARTS",
    279: "ALL_CONNECTION_TRIES_FAILED",
    285: "TOO_FEW_LIVE_REPLICAS",
    319: "UNKNOWN_STATUS_OF_INSERT",
    394: "QUERY_WAS_CANCELLED",
    439: "CANNOT_SCHEDULE_TASK",
    473: "DEADLOCK_AVOIDED",
    499: "S3_ERROR",
    517: "CANNOT_ASSIGN_ALTER",
    745: "SERVER_OVERLOADED",
    999: "KEEPER_EXCEPTION",
    # A damaged part is fetched from another replica, or makes the embedded server refill its database.
    32: "ATTEMPT_TO_READ_AFTER_EOF",
    33: "CANNOT_READ_ALL_DATA",
    40: "CHECKSUM_DOESNT_MATCH",
    226: "NO_FILE_IN_DATA_PART",
    228: "BAD_SIZE_OF_FILE_IN_DATA_PART",
    246: "CORRUPTED_DATA",
    271: "CANNOT_DECOMPRESS",
    740: "POTENTIALLY_BROKEN_DATA_PART",
}
AUTHENTICATION_ERRORS = {
    192: "UNKNOWN_USER",
    193: "WRONG_PASSWORD",
    194: "REQUIRED_PASSWORD",
    516: "AUTHENTICATION_FAILED",
}
MISSING_TABLE_ERRORS = {60: "UNKNOWN_TABLE", 81: "UNKNOWN_DATABASE"}

_ERROR_CODE = re.compile(r"Received ClickHouse exception, code: (\d+)")
_HTTP_STATUS = re.compile(r"HTTP driver received HTTP status (\d+)")
_TRANSIENT_CLIENT_STATUSES = (408, 429)


class MissingTablesError(UnavailableError):
    """The database or a table does not exist: migrations are pending, or the database was dropped."""


class QueryError(ConfigurationError):
    """ClickHouse, or a proxy in front of it, refused a statement for a reason that a retry would repeat.

    `summary` is safe to show to callers. The message adds the server's text, which can quote rows.
    """

    def __init__(self, summary: str, server_message: str) -> None:
        super().__init__(f"{summary} {server_message}")
        self.summary = summary

    @classmethod
    def from_response(cls, error: Exception) -> QueryError:
        """Return the QueryError for a clickhouse-connect `error` that has an HTTP response."""
        server_message = str(error).partition("server response: ")[2].rpartition(" (for url")[0]
        return cls(
            _summarize_response(error), server_message.partition("DB::Exception: ")[2] or server_message
        )


def classify_error(error: Exception) -> UnavailableError | QueryError:
    """Return the error to raise for `error`, which clickhouse-connect or its transport raised."""
    code, status = _get_error_code(error), _get_http_status(error)
    if code in MISSING_TABLE_ERRORS:
        return MissingTablesError(f"ClickHouse does not have Thalweg's tables. {_summarize_response(error)}")
    if code is None and status is None:
        return UnavailableError("The connection to ClickHouse failed.")
    if code in TRANSIENT_ERRORS or (status and (status >= 500 or status in _TRANSIENT_CLIENT_STATUSES)):
        return UnavailableError(_summarize_response(error))
    return QueryError.from_response(error)


def _get_error_code(error: Exception) -> int | None:
    match = _ERROR_CODE.match(str(error))
    return int(match[1]) if match else None


def _get_http_status(error: Exception) -> int | None:
    """Return the status of a response without an error code, which usually comes from a proxy."""
    match = _HTTP_STATUS.match(str(error))
    return int(match[1]) if match else None


def _summarize_response(error: Exception) -> str:
    if (code := _get_error_code(error)) is None:
        return f"A ClickHouse request failed with HTTP status {_get_http_status(error)}."
    name = TRANSIENT_ERRORS.get(code) or getattr(error, "name", None)
    return f"A ClickHouse query failed with code {code}{f' ({name})' if name else ''}."
