"""Binding Kafka source topics to workspaces."""

import re

from thalweg_core.admin.errors import BindingNotFoundError
from thalweg_core.admin.labels import validate_labels
from thalweg_core.admin.workspaces import get_workspace
from thalweg_core.errors import ConflictError, InvalidArgumentError
from thalweg_infra.control_plane.state import ControlState
from thalweg_infra.logging_config import escape_unprintable
from thalweg_schemas.records.control import Binding
lazy from thalweg_infra.control_plane.client import ControlPlane

_TOPIC_NAME_PATTERN = r"(?!__)[A-Za-z0-9._-]{1,249}"  # Kafka reserves the prefix `__`


async def bind_topic(
    control: ControlPlane,
    topic: str,
    workspace: str,
    *,
    connector: str | None = None,
    provider: str | None = None,
) -> Binding:
    """Bind `topic`, and create it if it does not exist. `provider` defaults to `kafka:<topic>`.

    Raises InvalidArgumentError, WorkspaceNotFoundError, or ConflictError if another workspace has `topic`.
    """
    if not re.fullmatch(_TOPIC_NAME_PATTERN, topic):
        raise InvalidArgumentError(
            "A topic name must have 1 to 249 letters, digits, dots, dashes or underscores."
        )
    if topic in control.internal_topics:
        raise InvalidArgumentError(f"The topic {topic} is Thalweg's own.")
    validate_labels(connector=connector, provider=provider)
    get_workspace(control.state, workspace)
    if (existing := control.state.bindings.get(topic)) and existing.workspace != workspace:
        raise ConflictError(f"The topic {topic} is bound to {existing.workspace}: unbind it first.")
    binding = Binding(topic, workspace, connector, provider or f"kafka:{topic}")
    await control.bind_topic(binding)
    return binding


async def unbind_topic(control: ControlPlane, topic: str) -> None:
    """Stop consuming `topic`. Its records and committed offsets remain. Raises BindingNotFoundError."""
    if topic not in control.state.bindings:
        raise BindingNotFoundError(f"The topic {escape_unprintable(topic)} is not bound.")
    await control.write(Binding(topic, None))


def list_bindings(state: ControlState) -> list[Binding]:
    """Return every binding, sorted by topic."""
    return [state.bindings[topic] for topic in sorted(state.bindings)]
