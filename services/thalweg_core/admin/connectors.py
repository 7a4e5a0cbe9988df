"""Setting and listing the rules that normalize a connector's dataset names."""

from collections.abc import Iterable, Sequence

from thalweg_core.admin.labels import validate_labels
from thalweg_core.admin.workspaces import get_workspace
from thalweg_core.errors import InvalidArgumentError
from thalweg_infra.control_plane.state import ControlState
from thalweg_schemas.records.control import Connector
lazy from thalweg_infra.control_plane.client import ControlPlane


async def set_connector_rules(
    control: ControlPlane,
    workspace: str,
    connector_id: str,
    *,
    fold_case: bool = False,
    namespace_mappings: Sequence[tuple[str, str]] = (),
    private_namespaces: Iterable[str] = (),
) -> Connector:
    """Replace a connector's rules. Raises InvalidArgumentError or WorkspaceNotFoundError.

    `namespace_mappings` has (source, target) pairs, and the last pair for a source wins. With `fold_case`,
    sources and private namespaces are stored in lower case, because lookups use the folded namespace.
    """
    validate_labels(connector_id=connector_id)
    if not all(source and target for source, target in namespace_mappings):
        raise InvalidArgumentError("`namespace_mappings` must not contain an empty namespace.")
    get_workspace(control.state, workspace)
    normalize = str.lower if fold_case else str
    namespaces = {normalize(source): target for source, target in namespace_mappings}
    rules = Connector(
        workspace, connector_id, fold_case, namespaces, tuple(map(normalize, private_namespaces))
    )
    await control.write(rules)
    return rules


def list_connectors(state: ControlState, workspace: str | None = None) -> list[Connector]:
    """Return connectors sorted by workspace, then oldest first. An unknown `workspace` has none."""
    return [
        connector
        for workspace_name, connectors in sorted(state.connectors.items())
        if workspace in (None, workspace_name)
        for connector in connectors.values()
    ]
