"""Pages of jobs, datasets and namespaces in key order."""

import bisect
from collections.abc import Sequence
from typing import Annotated

import msgspec

from thalweg_core.catalog.nodes import NodeKey, NodeKind
from thalweg_core.catalog.results import CatalogEntry, CatalogPage, Namespace, NamespacePage
from thalweg_core.catalog.topology import Topology
from thalweg_core.pagination import Pagination, decode_cursor

_MAX_CURSOR_NAME_CHARACTERS = 500


class _KeyCursor(msgspec.Struct):
    """The page starts `skip` entries after `key`.

    `key` is the last key of the previous page, truncated if it could exceed a client's URL limit.
    """

    key: NodeKey
    skip: Annotated[int, msgspec.Meta(ge=0, le=2**32)] = 0


def list_entries(
    topology: Topology, kind: NodeKind, namespace: str | None, cursor: str | None, take: int
) -> CatalogPage:
    """Return a page of one namespace, or of all for None. Raises InvalidCursorError."""
    resolver = topology.resolvers[kind]
    nodes, indexes = resolver.by_canonical_key, resolver.get_index_range(namespace)
    start = max(indexes.start, _find_start_index(cursor, nodes.keys()))
    end = min(start + take, indexes.stop)
    entries = [CatalogEntry.from_canonical(nodes[key]) for key in nodes.islice(start, end)]
    next_cursor = _create_cursor(end, nodes.keys()) if end < indexes.stop else None
    return CatalogPage(entries, Pagination.from_cursor(next_cursor, len(indexes)))


def list_namespaces(topology: Topology, cursor: str | None, take: int) -> NamespacePage:
    """Return a page of the namespaces that have a job or a dataset. Raises InvalidCursorError."""
    job_counts = topology.resolvers["job"].namespace_sizes
    dataset_counts = topology.resolvers["dataset"].namespace_sizes
    keys = [(name, "", "") for name in sorted(job_counts.keys() | dataset_counts.keys())]
    start = _find_start_index(cursor, keys)
    end = start + take
    namespaces = [
        Namespace(name, job_counts.get(name, 0), dataset_counts.get(name, 0))
        for name, _, _ in keys[start:end]
    ]
    next_cursor = _create_cursor(end, keys) if end < len(keys) else None
    return NamespacePage(namespaces, Pagination.from_cursor(next_cursor, len(keys)))


def _find_start_index(cursor: str | None, keys: Sequence[NodeKey]) -> int:
    if cursor is None:
        return 0
    decoded = decode_cursor(cursor, _KeyCursor)
    return bisect.bisect_right(keys, decoded.key) + decoded.skip


def _create_cursor(start_index: int, keys: Sequence[NodeKey]) -> _KeyCursor:
    """Return the cursor of the page that starts at `keys[start_index]`."""
    key = keys[start_index - 1]
    namespace, name, _ = key
    if len(namespace) > _MAX_CURSOR_NAME_CHARACTERS:
        key = namespace[:_MAX_CURSOR_NAME_CHARACTERS], "", ""
    elif len(name) > _MAX_CURSOR_NAME_CHARACTERS:
        key = namespace, name[:_MAX_CURSOR_NAME_CHARACTERS], ""
    return _KeyCursor(key, start_index - bisect.bisect_right(keys, key))
