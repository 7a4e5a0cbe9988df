"""A pytest plugin. With `--require-guarantees`, a test that docs/guarantees.md links to fails if skipped."""

import re

import pytest

_LINKED_TESTS = pytest.StashKey[set[tuple[str, str | None]]]()


def parse_linked_tests(page):
    """Return `(path, test name)` for each link in `page`. The name is None for a link to a whole file."""
    links = re.findall(r"\[([^\]]+)\]\(\.\./(tests/[^)]+\.py)\)", page)
    return {(path, label if label.startswith("test_") else None) for label, path in links}


def pytest_addoption(parser):
    parser.addoption(
        "--require-guarantees",
        action="store_true",
        help="fail a skipped test that docs/guarantees.md links to",
    )


def pytest_configure(config):
    config.stash[_LINKED_TESTS] = set()
    if config.getoption("--require-guarantees"):
        page = (config.rootpath / "docs" / "guarantees.md").read_text("utf-8")
        config.stash[_LINKED_TESTS] = parse_linked_tests(page)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    path = item.nodeid.partition("::")[0]
    if report.skipped and {(path, None), (path, item.originalname)} & item.config.stash[_LINKED_TESTS]:
        report.outcome = "failed"
        report.longrepr = f"{item.nodeid} tests a guarantee, and must not be skipped: {report.longrepr}"
        vars(report).pop("wasxfail", None)  # pytest does not count a failure that has this attribute
    return report
