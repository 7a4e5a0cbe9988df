import asyncio

import pytest

from thalweg_core.admin.errors import BindingNotFoundError, WorkspaceNotFoundError
from thalweg_core.admin.topics import bind_topic, list_bindings, unbind_topic
from thalweg_core.errors import ConflictError, InvalidArgumentError
from thalweg_schemas.records.control import Binding


def test_rebinding_to_same_workspace_replaces_default_provider(control):
    assert asyncio.run(bind_topic(control, "lineage", "sales")).provider == "kafka:lineage"
    asyncio.run(bind_topic(control, "lineage", "sales", provider="flink"))
    assert list_bindings(control.state) == [Binding("lineage", "sales", None, "flink")]


def test_binding_to_other_workspace_conflicts_until_unbound(control):
    asyncio.run(bind_topic(control, "lineage", "sales"))
    with pytest.raises(ConflictError):
        asyncio.run(bind_topic(control, "lineage", "lab"))
    asyncio.run(unbind_topic(control, "lineage"))
    assert asyncio.run(bind_topic(control, "lineage", "lab")).workspace == "lab"


@pytest.mark.parametrize("topic", ["", "two words", "__consumer_offsets", "x" * 250, "thalweg.events"])
def test_malformed_or_internal_topic_is_invalid_argument(control, topic):
    with pytest.raises(InvalidArgumentError):
        asyncio.run(bind_topic(control, topic, "sales"))
    assert control.records == []


def test_unknown_workspace_or_binding_raises_not_found(control):
    with pytest.raises(WorkspaceNotFoundError):
        asyncio.run(bind_topic(control, "lineage", "missing"))
    with pytest.raises(BindingNotFoundError):
        asyncio.run(unbind_topic(control, "lineage"))
    assert control.records == []
