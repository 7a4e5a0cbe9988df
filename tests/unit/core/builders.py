"""In-memory topologies for the tests of catalog and lineage queries."""

from thalweg_core.catalog.topology import Topology
from thalweg_infra.clickhouse.tables.edge_sets import StoredEdgeSet
from thalweg_infra.clickhouse.tables.links import StoredLink
from thalweg_infra.clickhouse.tables.nodes import StoredNode
from thalweg_schemas.rows.events import Watermark


class TopologyBuilder:
    """Each `add_*` method returns the id of what it added."""

    def __init__(self):
        self.topology = Topology(Watermark("w", 0))
        self._node_ids = {}

    def add_node(self, name, kind="dataset", namespace="db", connector="", is_reported=True):
        node_id = self._node_ids.setdefault((kind, connector, namespace, name), len(self._node_ids) + 1)
        self.topology.add_node(StoredNode(1, node_id, kind, connector, namespace, name, is_reported))
        return node_id

    def add_edge_set(self, job, inputs=(), outputs=(), has_columns=False):
        edge_set_id, job_id = len(self.topology.edge_sets) + 1, self.add_node(job, "job")
        input_ids, output_ids = [*map(self.add_node, inputs)], [*map(self.add_node, outputs)]
        self.topology.add_edge_set(StoredEdgeSet(1, edge_set_id, job_id, input_ids, output_ids, has_columns))
        return edge_set_id

    def link(self, kind, *member_ids):
        self.topology.add_link(StoredLink(1, 0, kind, list(member_ids)))

    def get_dataset(self, name):
        (dataset,) = self.topology.resolvers["dataset"].find_nodes("db", name, None)
        return dataset
