import asyncio

import pytest

from thalweg_core.admin.connectors import list_connectors, set_connector_rules
from thalweg_core.admin.errors import WorkspaceNotFoundError
from thalweg_core.errors import InvalidArgumentError


@pytest.mark.parametrize(("fold_case", "source", "private"), [(True, "old", "file"), (False, "Old", "File")])
def test_fold_case_lowers_sources_but_not_targets(control, fold_case, source, private):
    options = {"namespace_mappings": [("Old", "New")], "private_namespaces": ["File"]}
    rules = asyncio.run(set_connector_rules(control, "sales", "dbt", fold_case=fold_case, **options))
    assert (rules.namespaces, rules.private_namespaces) == ({source: "New"}, (private,))
    assert list_connectors(control.state) == list_connectors(control.state, "sales") == [rules]
    assert list_connectors(control.state, "lab") == list_connectors(control.state, "missing") == []


@pytest.mark.parametrize(
    ("workspace", "connector_id", "mappings", "error_type"),
    [
        ("missing", "dbt", [], WorkspaceNotFoundError),
        ("sales", "", [], InvalidArgumentError),
        ("sales", "dbt", [("old", "")], InvalidArgumentError),
    ],
)
def test_invalid_rules_are_not_written(control, workspace, connector_id, mappings, error_type):
    with pytest.raises(error_type):
        asyncio.run(set_connector_rules(control, workspace, connector_id, namespace_mappings=mappings))
    assert control.records == []
