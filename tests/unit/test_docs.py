"""Lists and links in the docs match the code."""

import re
from pathlib import Path

from thalweg_http.errors import STATUS_BY_CODE
from thalweg_infra.settings import Settings
from thalweg_schemas.validation_issues import IssueCode

ROOT = Path(__file__).parents[2]


def read_page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def parse_row_keys(text):
    """Return the identifier in the first cell of each table row."""
    return set(re.findall(r"^\| `(\w+)`", text, re.MULTILINE))


def test_errors_page_lists_every_code_with_status():
    rows = re.findall(r"^\| (\d+) \| `(\w+)`", read_page("errors.md"), re.MULTILINE)
    assert {code: int(status) for status, code in rows} == STATUS_BY_CODE


def test_settings_page_lists_every_variable():
    assert parse_row_keys(read_page("settings.md")) == set(Settings().as_environ())


def test_ingest_page_lists_every_issue_code():
    section = read_page("ingest.md").partition("### Issue codes")[2].partition("\n#")[0]
    assert parse_row_keys(section) == set(IssueCode)


def test_architecture_page_names_existing_modules():
    paths = re.findall(r"`(thalweg_\w+/[\w/]+\.py)`", read_page("architecture.md"))
    assert paths and [path for path in paths if not any(ROOT.glob(f"*/{path}"))] == []


def test_links_resolve_to_files_headings_and_tests():
    for file in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")):
        links = re.findall(r"\[([^\]]+)\]\((?!http)([^)#]*)#?([^)]*)", file.read_text("utf-8"))
        for label, target, anchor in links:
            text = (file.parent / (target or file.name)).read_text("utf-8", "replace")
            headings = [
                title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.MULTILINE)
            ]
            assert not anchor or anchor in headings, (file.name, anchor)
            assert not label.startswith("test_") or f"def {label}(" in text, label
