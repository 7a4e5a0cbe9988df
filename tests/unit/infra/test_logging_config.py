import json
import logging
from types import SimpleNamespace

import pytest

from thalweg_infra import logging_config
from thalweg_infra.logging_config import configure_logging, escape_unprintable, request_id

log = logging.getLogger("thalweg_infra.example")


@pytest.fixture(autouse=True)
def restore_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging, "raiseExceptions", logging.raiseExceptions)
    yield
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("thalweg_") and "." not in name:
            logging.getLogger(name).setLevel(logging.NOTSET)


def read_json_lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().err.splitlines()]


def test_json_line_has_request_id_and_fields_that_are_not_none(capsys):
    configure_logging("json", "info")
    with request_id.set("request-1"):
        log.info("a\nb \ud800", extra={"fields": {"status": 200, "user": None}})
    (line,) = read_json_lines(capsys)
    assert line.pop("time").endswith("Z")
    assert line == {
        "level": "info",
        "logger": "thalweg_infra.example",
        "message": "a\nb ?",
        "request_id": "request-1",
        "status": 200,
    }


def test_text_line_escapes_message_and_indents_traceback(capsys):
    configure_logging("text")
    log.error("a\nforged", exc_info=ValueError("b\nforged"))
    first_line, *traceback_lines = capsys.readouterr().err.splitlines()
    assert first_line.endswith(r"ERROR a\nforged")
    assert traceback_lines == ["  ValueError: b", "  forged"]


def test_debug_level_does_not_apply_to_libraries(capsys):
    configure_logging("json", "debug")
    logging.getLogger("example_library").info("password")
    log.debug("detail")
    assert [line["message"] for line in read_json_lines(capsys)] == ["detail"]


def test_rate_limit_drops_only_info_records_and_reports_count(capsys, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 1)
    monkeypatch.setattr(logging_config, "time", clock)
    configure_logging("json", "info")
    for _ in range(130):
        log.info("request")
    log.warning("outage")
    assert [line["message"] for line in read_json_lines(capsys)] == ["request"] * 100 + ["outage"]

    clock.monotonic = lambda: 2
    log.info("request")
    log.info("request")
    assert [line.get("lines_left_out") for line in read_json_lines(capsys)] == [30, None]


@pytest.mark.parametrize(("value", "expected"), [(None, "-"), ("é 1", "é 1"), ("\x1b[2J\r", r"\x1b[2J\r")])
def test_escape_unprintable_escapes_only_control_characters(value, expected):
    assert escape_unprintable(value) == expected
