import asyncio

import pytest

from thalweg_core.admin.errors import WorkspaceNotFoundError
from thalweg_core.admin.masking import list_masking_rules, set_masking_rules
from thalweg_core.errors import InvalidArgumentError
from thalweg_schemas.records.control import MaskingRules


def test_latest_rules_are_listed_without_duplicates(control):
    asyncio.run(set_masking_rules(control, "sales", ["old"], []))
    asyncio.run(set_masking_rules(control, "sales", ["pin", "pin"], ["acme_[0-9]+"] * 2))
    assert list_masking_rules(control.state) == [MaskingRules("sales", ("pin",), ("acme_[0-9]+",))]
    assert list_masking_rules(control.state, "lab") == []


def test_unknown_workspace_raises_not_found(control):
    with pytest.raises(WorkspaceNotFoundError):
        asyncio.run(set_masking_rules(control, "missing", ["pin"], []))
    with pytest.raises(WorkspaceNotFoundError):
        list_masking_rules(control.state, "missing")


@pytest.mark.parametrize(
    ("names", "patterns", "message"),
    [
        (["1"], [], "Name '1' must have"),
        ([f"pin{index}" for index in range(101)], [], "at most 100 names; got 101"),
        ([], [f"a{index}" for index in range(21)], "at most 20 patterns; got 21"),
        ([], ["a" * 501], "at most 500 characters"),
        ([], [r"a\C"], "printable characters only"),
        ([], ["(?<=a)b"], "not valid RE2"),
        ([], ["a*"], "matches the empty string"),
        ([], [r"\pL{100}"], "the limit is 2000"),
    ],
)
def test_invalid_rules_are_not_written(control, names, patterns, message):
    with pytest.raises(InvalidArgumentError, match=message):
        asyncio.run(set_masking_rules(control, "sales", names, patterns))
    assert control.records == []
