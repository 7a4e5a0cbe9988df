"""Logging to standard error, one line per record. Untrusted text is escaped to prevent log injection."""

import logging
import time
from contextvars import ContextVar

import msgspec

from thalweg_schemas.timestamps import format_ms

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_PACKAGES = (
    "thalweg_cli",
    "thalweg_core",
    "thalweg_http",
    "thalweg_infra",
    "thalweg_ingest",
    "thalweg_local",
    "thalweg_read",
    "thalweg_server",
    "thalweg_streams",
    "thalweg_web",
)
_MAX_INFO_RECORDS_PER_SECOND = 100


def configure_logging(log_format: str = "text", level: str = "warning") -> None:
    """Replace the root logger's handlers. `log_format` is "text" or "json"."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    handler.addFilter(_RateLimitFilter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.raiseExceptions = False  # a full disk is reported by the component that stores data on it
    for package in _PACKAGES:  # libraries stay at WARNING: their debug lines can contain passwords
        logging.getLogger(package).setLevel(level.upper())


def escape_unprintable(value: object) -> str:
    """Return `value` as text that cannot contain terminal control sequences. None becomes "-"."""
    text = "-" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _get_fields(record: logging.LogRecord) -> dict[str, object]:
    fields = {"request_id": request_id.get(), **getattr(record, "fields", {})}
    return {name: value for name, value in fields.items() if value is not None}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_ms(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
            **_get_fields(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info).encode(errors="replace").decode()
        return msgspec.json.encode(line).decode()


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _get_fields(record).items())
        lines = [f"{self.formatTime(record)} {record.levelname} {record.getMessage()}{fields}"]
        if record.exc_info:
            lines += (f"  {line}" for line in self.formatException(record.exc_info).splitlines())
        return "\n".join(map(escape_unprintable, lines))


class _RateLimitFilter(logging.Filter):
    """Drops INFO records above the rate limit, so that a flood of rejected requests cannot fill the disk.

    The next INFO record that passes reports the number of dropped records in `lines_left_out`.
    """

    _current_second = _record_count = _dropped_count = 0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.INFO:
            return True
        if self._current_second != (second := int(time.monotonic())):
            self._current_second, self._record_count = second, 0
        self._record_count += 1
        if self._record_count > _MAX_INFO_RECORDS_PER_SECOND:
            self._dropped_count += 1
            return False
        if self._dropped_count:
            record.fields = {**getattr(record, "fields", {}), "lines_left_out": self._dropped_count}
            self._dropped_count = 0
        return True
