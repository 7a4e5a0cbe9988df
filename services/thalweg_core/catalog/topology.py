"""A workspace's nodes and edge sets, in memory.

A traversal in ClickHouse would cost a round of queries per hop. The topology grows with the catalog and
not with the event history, so each read process caches it and loads only the additions.
"""

import bisect
import sys
from collections.abc import Iterator

from thalweg_core.catalog.aliases import AliasResolver
from thalweg_core.catalog.nodes import CanonicalNode, EdgeSet, NodeKind, RawNode
from thalweg_infra.clickhouse.tables.edge_sets import StoredEdgeSet
from thalweg_infra.clickhouse.tables.links import StoredLink
from thalweg_infra.clickhouse.tables.nodes import StoredNode
from thalweg_schemas.records.control import Connector
from thalweg_schemas.rows.events import Watermark
from thalweg_schemas.rows.graph import Generation
from thalweg_schemas.run_state import RunState

_NAME_TERMINATOR = b"\xff"  # never occurs in UTF-8, so no match spans two names


class Topology:
    """The graph of one generation, complete up to `watermark`. The `add_*` methods are idempotent."""

    def __init__(self, watermark: Watermark) -> None:
        self.generation = Generation(watermark.workspace, watermark.generation)
        self.watermark = watermark._replace(log_offset=-1, event_count=0)
        self.nodes: dict[int, RawNode] = {}
        self.edge_sets: dict[int, EdgeSet] = {}
        self.resolvers: dict[NodeKind, AliasResolver] = {
            "job": AliasResolver({}),
            "dataset": AliasResolver({}),
        }
        self._symlinks: set[tuple[RawNode, RawNode]] = set()
        # All names in lower case in one buffer, so that a search is a single scan in C.
        self._name_buffer = bytearray()
        self._name_end_offsets: list[int] = []
        self._name_nodes: list[RawNode] = []

    def can_advance_to(self, watermark: Watermark) -> bool:
        """Return False after a rebuild, and while ClickHouse is being repopulated."""
        return (
            self.generation.generation == watermark.generation
            and self.watermark.log_offset <= watermark.log_offset
        )

    def apply_rules(self, rules: dict[str, Connector]) -> None:
        """Resolve the aliases of all datasets again if `rules` differs from the current rules."""
        if rules != self.resolvers["dataset"].rules:
            resolver = self.resolvers["dataset"] = AliasResolver(rules)
            for node in self.nodes.values():
                if node.kind == "dataset":
                    resolver.add_node(node)
            for dataset, target in self._symlinks:
                resolver.merge_nodes(dataset, target)

    def search_names(self, text: str) -> Iterator[CanonicalNode]:
        """Yield a node once for each of its names that contains `text`, ignoring case."""
        substring, offset = text.lower().encode(), 0
        while (match_offset := self._name_buffer.find(substring, offset)) >= 0:
            index = bisect.bisect(self._name_end_offsets, match_offset)
            offset = self._name_end_offsets[index]
            yield self._name_nodes[index].canonical

    def list_job_ids(self, namespace: str) -> tuple[int, ...]:
        resolver = self.resolvers["job"]
        indexes = resolver.get_index_range(namespace)
        keys = resolver.by_canonical_key.islice(indexes.start, indexes.stop)
        return tuple(member.id for key in keys for member in resolver.by_canonical_key[key].members)

    def get_run_edge_sets(self, state: RunState) -> list[EdgeSet]:
        """Return the run's edge sets, except those that were added after the watermark."""
        return [self.edge_sets[set_id] for _, set_id in state.edge_sets if set_id in self.edge_sets]

    def add_node(self, stored: StoredNode) -> None:
        resolver = self.resolvers[stored.kind]
        if (node := self.nodes.get(stored.id)) is None:
            connector, namespace = sys.intern(stored.connector), sys.intern(stored.namespace)
            node = self.nodes[stored.id] = RawNode(
                stored.id, stored.kind, connector, namespace, stored.name, is_reported=stored.reported
            )
            resolver.add_node(node)
            self._name_buffer += stored.name.lower().encode() + _NAME_TERMINATOR
            self._name_end_offsets.append(len(self._name_buffer))
            self._name_nodes.append(node)
        elif stored.reported and not node.is_reported:
            node.is_reported = True
            resolver.update_canonical_key(node)

    def add_edge_set(self, stored: StoredEdgeSet) -> None:
        """Add an edge set whose nodes have already been added."""
        if stored.id not in self.edge_sets:
            edge_set = self.edge_sets[stored.id] = EdgeSet(stored, self.nodes)
            edge_set.owner.owned_edge_sets.append(edge_set)
            for node in edge_set.inputs:
                node.readers.append(edge_set)
            for node in edge_set.outputs:
                node.writers.append(edge_set)

    def add_link(self, stored: StoredLink) -> None:
        """Add a symlink between two datasets or a co-occurrence of edge sets. Its members must exist."""
        if stored.kind == "together":
            self._add_co_occurrence(frozenset(self.edge_sets[set_id] for set_id in stored.members))
        else:
            dataset, target = (self.nodes[node_id] for node_id in stored.members)
            self._add_symlink(dataset, target, is_table_name=stored.kind == "table")

    def _add_co_occurrence(self, group: frozenset[EdgeSet]) -> None:
        # Compare once per group. Comparing once per member would take quadratic time.
        overlapping_groups = {other for edge_set in group for other in edge_set.co_occurrences}
        if any(group <= other for other in overlapping_groups):
            return
        subsets = {other for other in overlapping_groups if other <= group}
        for edge_set in group:
            edge_set.co_occurrences = (
                *(other for other in edge_set.co_occurrences if other not in subsets),
                group,
            )

    def _add_symlink(self, dataset: RawNode, target: RawNode, *, is_table_name: bool) -> None:
        resolver = self.resolvers["dataset"]
        self._symlinks.add((dataset, target))
        resolver.merge_nodes(dataset, target)
        if is_table_name:
            target.is_table_name = True
            resolver.update_canonical_key(target)
