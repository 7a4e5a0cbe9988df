"""Substring search in the names and aliases of jobs and datasets."""

import heapq
from typing import Annotated

import msgspec

from thalweg_core.catalog.nodes import CanonicalNode, NodeKey, NodeKind
from thalweg_core.catalog.results import CatalogEntry, CatalogPage
from thalweg_core.catalog.topology import Topology
from thalweg_core.pagination import Pagination, decode_cursor


class _SearchCursor(msgspec.Struct):
    offset: Annotated[int, msgspec.Meta(ge=0, le=2**32)] = msgspec.field(name="hits")


def decode_search_offset(cursor: str | None) -> int:
    """Return the number of matches on earlier pages. Raises InvalidCursorError."""
    return 0 if cursor is None else decode_cursor(cursor, _SearchCursor).offset


def search_entries(
    topology: Topology, text: str, kind: NodeKind | None, offset: int, take: int
) -> CatalogPage:
    """Return a page of case-insensitive matches. Names that end in `text` rank first, then shorter names."""
    matches = {node for node in topology.search_names(text) if kind in (None, node.kind)}
    suffix = text.lower()

    def get_rank(node: CanonicalNode) -> tuple[bool, int, NodeKey, NodeKind]:
        name = node.key[1]
        return not name.lower().endswith(suffix), len(name), node.key, node.kind

    end = offset + take
    entries = [CatalogEntry.from_canonical(node) for node in heapq.nsmallest(end, matches, get_rank)[offset:]]
    next_cursor = _SearchCursor(end) if end < len(matches) else None
    return CatalogPage(entries, Pagination.from_cursor(next_cursor, len(matches)))
