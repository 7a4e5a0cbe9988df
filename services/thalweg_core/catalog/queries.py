"""Catalog queries by workspace name."""

from thalweg_core.catalog import listings, search
from thalweg_core.catalog.datasets import get_dataset_detail
from thalweg_core.catalog.jobs import get_job_detail
from thalweg_core.catalog.nodes import NodeKind
from thalweg_core.catalog.results import CatalogPage, NamespacePage
from thalweg_core.catalog.topology_cache import TopologyCache
from thalweg_core.pagination import Pagination
from thalweg_infra.clickhouse.client import ClickHouse


class CatalogQueryService:
    """Queries the current topology. The methods that take a `cursor` raise InvalidCursorError."""

    def __init__(self, clickhouse: ClickHouse, topology_cache: TopologyCache) -> None:
        self._clickhouse = clickhouse
        self._topology_cache = topology_cache

    async def list_entries(
        self, workspace: str, kind: NodeKind, namespace: str | None, cursor: str | None, take: int
    ) -> CatalogPage:
        topology = await self._topology_cache.get_topology(workspace)
        return listings.list_entries(topology, kind, namespace, cursor, take)

    async def find_details(
        self, workspace: str, kind: NodeKind, namespace: str, name: str, connector_id: str | None
    ) -> CatalogPage:
        """Return one page with the details of every node that has this name. It is empty if none has."""
        topology = await self._topology_cache.get_topology(workspace)
        nodes = topology.resolvers[kind].find_nodes(namespace, name, connector_id)
        get_detail = get_job_detail if kind == "job" else get_dataset_detail
        entries = [await get_detail(self._clickhouse, topology, node) for node in nodes]
        return CatalogPage(entries, Pagination.from_cursor(None, len(entries)))

    async def list_namespaces(self, workspace: str, cursor: str | None, take: int) -> NamespacePage:
        return listings.list_namespaces(await self._topology_cache.get_topology(workspace), cursor, take)

    async def search_entries(
        self, workspace: str, text: str, kind: NodeKind | None, cursor: str | None, take: int
    ) -> CatalogPage:
        offset = search.decode_search_offset(cursor)
        topology = await self._topology_cache.get_topology(workspace)
        return search.search_entries(topology, text, kind, offset, take)
