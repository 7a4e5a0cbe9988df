"""Execution of statements on the embedded ClickHouse engine, with the semantics of a server's HTTP port."""

import re
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from chdb.state.sqlitelike import Connection

_COMMENTS = rb"(?:\s|--[^\n]*\n|/\*.*?\*/)*+"
# The statement ends at the format's name, and the rows start on the next line.
_INSERT_WITH_ROWS = re.compile(
    _COMMENTS + rb"(INSERT\s+INTO\s(?:(?!\b(?:SELECT|VALUES)\b).){1,65536}?)\sFORMAT\s+(\w+)[ \t]*\r?\n?",
    re.IGNORECASE | re.DOTALL,
)
_STATELESS_STATEMENT = re.compile(_COMMENTS + rb"(?:SELECT|WITH|INSERT)\b", re.IGNORECASE | re.DOTALL)
_SETTING_NAME = re.compile(r"\w+", re.ASCII)
_PARAMETER_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\t": "\\t"})
_MAX_IDLE_CONNECTIONS = 32


class Session(NamedTuple):
    database: str
    settings: tuple[tuple[str, str], ...]


class QueryResult(NamedTuple):
    body: bytes
    written_rows: int = 0


class Cancellation:
    """Lets another thread interrupt the statement that `Engine.run` is executing."""

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    def interrupt(self) -> None:
        """Has no effect before the statement starts, so the caller repeats it until `run` returns."""
        with self._lock:
            if self._connection is not None:
                self._connection.interrupt()

    def set_connection(self, connection: Connection | None) -> None:
        with self._lock:
            self._connection = connection


class Engine:
    """A thread-safe pool of chDB connections. Failures raise RuntimeError with ClickHouse's message."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._keepalive_connection = Connection(path)  # the engine stops with its last connection
        self._idle_connections: OrderedDict[Connection, Session] = OrderedDict()
        self._lock = threading.Lock()

    def run(
        self,
        session: Session,
        chunks: list[bytes],
        parameters: dict[str, str],
        output_format: str,
        cancellation: Cancellation | None = None,
    ) -> QueryResult:
        """Execute the request body `chunks`, blocking until it completes.

        The chunks of an insert are not joined if the first one contains the whole statement.
        """
        if not _INSERT_WITH_ROWS.match(chunks[0]):
            chunks = [b"".join(chunks)]
        request = chunks[0]
        is_stateless = _STATELESS_STATEMENT.match(request) is not None
        with self._acquire_connection(session, is_reusable=is_stateless) as connection:
            if insert := _INSERT_WITH_ROWS.match(request):
                with connection.send_insert(insert[1].decode(), insert[2].decode()) as rows:
                    for chunk in filter(None, (request[insert.end() :], *chunks[1:])):
                        rows.append(chunk)
                    return QueryResult(b"", rows.finish().rows_written)
            sql, cancellation = request.decode(), cancellation or Cancellation()
            if ";" in sql:  # chDB would run several statements; a server and formatQuery refuse them
                connection.query(
                    "SELECT formatQuery({sql:String})", params={"sql": sql.translate(_PARAMETER_ESCAPES)}
                )
            cancellation.set_connection(connection)
            try:
                return QueryResult(connection.query(sql, output_format, params=parameters).bytes())
            finally:
                cancellation.set_connection(None)

    def close(self) -> None:
        for connection in [*self._idle_connections, self._keepalive_connection]:
            connection.close()

    def _pop_idle_connection(self, session: Session) -> Connection | None:
        """Remove and return the most recently used idle connection of `session`, if any."""
        with self._lock:
            for connection, idle_session in reversed(self._idle_connections.items()):
                if idle_session == session:
                    del self._idle_connections[connection]
                    return connection
        return None

    @contextmanager
    def _acquire_connection(self, session: Session, *, is_reusable: bool) -> Iterator[Connection]:
        connection = self._pop_idle_connection(session) or self._connect(session)
        surplus: Connection | None = connection
        try:
            yield connection
        except BaseException:
            is_reusable = False
            raise
        finally:
            with self._lock:
                if is_reusable:
                    self._idle_connections[connection] = session
                    is_pool_full = len(self._idle_connections) > _MAX_IDLE_CONNECTIONS
                    surplus = self._idle_connections.popitem(last=False)[0] if is_pool_full else None
            if surplus is not None:
                surplus.close()

    def _connect(self, session: Session) -> Connection:
        connection = Connection(self._path)
        for name, value in session.settings:
            if not _SETTING_NAME.fullmatch(name):
                raise RuntimeError(f"Code: 115. DB::Exception: Unknown setting {name!r}. (UNKNOWN_SETTING)")
            connection.query(f"SET {name} = {_quote_string(value, "'")}")
        if session.database:
            connection.query(f"USE {_quote_string(session.database, '`')}")
        return connection


def _quote_string(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote
