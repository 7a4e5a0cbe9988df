"""Alias resolution. Connector rules and symlinks apply at read time, so they also cover earlier events."""

from sortedcontainers import SortedDict

from thalweg_core.catalog.nodes import CanonicalNode, NamePriority, NodeKey, RawNode
from thalweg_schemas.records.control import Connector

_DEFAULT_RULES = Connector("", "")


class AliasResolver:
    """Groups the raw nodes of one kind into canonical nodes, under one set of connector rules."""

    def __init__(self, rules: dict[str, Connector]) -> None:
        self.rules = rules
        self.by_canonical_key: SortedDict[NodeKey, CanonicalNode] = SortedDict()
        self.namespace_sizes: dict[str, int] = {}
        self._first_node_by_key: dict[NodeKey, RawNode] = {}

    def get_rules(self, connector: str) -> Connector:
        return self.rules.get(connector, _DEFAULT_RULES)

    def add_node(self, node: RawNode) -> None:
        """Set `node.canonical`. Nodes that the rules map to the same key share one canonical node."""
        key = self._get_key(node)
        first_node = self._first_node_by_key.setdefault(key, node)
        if first_node is node:
            node.canonical = CanonicalNode(node, key)
            self._add_to_index(node.canonical)
        else:
            node.canonical = first_node.canonical
            node.canonical.members.append(node)
            self._promote_key(node.canonical, node.priority, key)

    def merge_nodes(self, left: RawNode, right: RawNode) -> None:
        """Give both nodes, and all their aliases, the same canonical node."""
        smaller, larger = sorted((left.canonical, right.canonical), key=lambda node: len(node.members))
        if smaller is not larger:
            self._remove_from_index(smaller)
            larger.members += smaller.members
            for node in smaller.members:
                node.canonical = larger
            self._promote_key(larger, smaller.priority, smaller.key)

    def update_canonical_key(self, node: RawNode) -> None:
        """Make the node's name canonical if it now takes precedence. Call it when `node.priority` changes."""
        self._promote_key(node.canonical, node.priority, self._get_key(node))

    def find_nodes(self, namespace: str, name: str, connector: str | None) -> list[CanonicalNode]:
        """Return the nodes that have this canonical name or alias.

        Without `connector`, a name in a private namespace can match one node for each connector.
        """
        all_rules = (
            [_DEFAULT_RULES, *self.rules.values()] if connector is None else [self.get_rules(connector)]
        )
        keys = [rules.get_dataset_key(namespace, name) for rules in all_rules]
        candidates = [
            self._first_node_by_key[key].canonical for key in keys if key in self._first_node_by_key
        ]
        if not candidates or connector is None:
            private_keys = [(namespace, name, scope) for scope in ([connector] if connector else self.rules)]
            candidates += [self.by_canonical_key[key] for key in private_keys if key in self.by_canonical_key]
        candidates = list(dict.fromkeys(candidates))
        exact_matches = [node for node in candidates if node.has_name(namespace, name)]
        shared_matches = [node for node in exact_matches if not node.key[2]]
        return shared_matches[:1] or exact_matches or candidates

    def get_index_range(self, namespace: str | None) -> range:
        """Return the indexes in `by_canonical_key` of the namespace's nodes, or of all nodes for None."""
        if namespace is None:
            return range(len(self.by_canonical_key))
        start = self.by_canonical_key.bisect_left((namespace, "", ""))
        return range(start, start + self.namespace_sizes.get(namespace, 0))

    def _get_key(self, node: RawNode) -> NodeKey:
        return self.get_rules(node.connector).get_dataset_key(node.namespace, node.name)

    def _promote_key(self, node: CanonicalNode, priority: NamePriority, key: NodeKey) -> None:
        if (priority, key) < (node.priority, node.key):
            self._remove_from_index(node)
            node.priority, node.key = priority, key
            self._add_to_index(node)

    def _add_to_index(self, node: CanonicalNode) -> None:
        namespace = node.key[0]
        self.by_canonical_key[node.key] = node
        self.namespace_sizes[namespace] = self.namespace_sizes.get(namespace, 0) + 1

    def _remove_from_index(self, node: CanonicalNode) -> None:
        namespace = node.key[0]
        del self.by_canonical_key[node.key]
        self.namespace_sizes[namespace] -= 1
        if not self.namespace_sizes[namespace]:
            del self.namespace_sizes[namespace]
