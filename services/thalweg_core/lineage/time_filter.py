"""Selects the edge sets of a time range, and those that occurred in the same run."""

import itertools
from collections.abc import Collection, Iterable
from typing import NamedTuple

from thalweg_core.catalog.nodes import EdgeSet
from thalweg_core.catalog.topology import Topology
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import runs
from thalweg_infra.clickhouse.tables.runs import EARLIEST_US, LATEST_US

_MAX_PREFETCHED_EDGE_SETS = 1_000


class TimeRange(NamedTuple):
    """An inclusive window, or the state as of `as_of_us`. The default is all time."""

    since_us: int = EARLIEST_US
    until_us: int = LATEST_US
    as_of_us: int | None = None

    @property
    def end_us(self) -> int:
        return self.until_us if self.as_of_us is None else self.as_of_us

    def includes_time(self, time_us: int) -> bool:
        return self.since_us <= time_us <= self.end_us


ALL_TIME = TimeRange()


class EdgeSetFilter:
    """Filters edge sets for one traversal. It queries each owner at most once, and never for ALL_TIME."""

    def __init__(self, clickhouse: ClickHouse, topology: Topology, time_range: TimeRange) -> None:
        self._clickhouse = clickhouse
        self._topology = topology
        self._time_range = time_range
        self._is_unbounded = time_range == ALL_TIME
        self._loaded_owner_ids: set[int] = set()
        self._co_occurrences: dict[EdgeSet, list[frozenset[EdgeSet]]] = {}  # only edge sets within the range

    async def prefetch_edge_sets(self, edge_sets: Iterable[EdgeSet]) -> None:
        """Load the edge sets that a traversal may reach. One query costs far less than one per hop."""
        if not self._is_unbounded:
            await self._load_co_occurrences(itertools.islice(edge_sets, _MAX_PREFETCHED_EDGE_SETS))

    async def select_edge_sets(self, edge_sets: Collection[EdgeSet]) -> set[EdgeSet]:
        """Return those of `edge_sets` that are within the time range."""
        if self._is_unbounded:
            return set(edge_sets)
        await self._load_co_occurrences(edge_sets)
        return {edge_set for edge_set in edge_sets if edge_set in self._co_occurrences}

    def get_co_occurring_edge_sets(self, selected: set[EdgeSet]) -> set[EdgeSet]:
        """Return `selected` and each edge set that has the same owner and run as one of them.

        `selected` must come from `select_edge_sets`.
        """
        groups = {
            (edge_set.owner, group)
            for edge_set in selected
            for group in (edge_set.co_occurrences if self._is_unbounded else self._co_occurrences[edge_set])
        }
        return selected | {other for owner, group in groups for other in group if other.owner is owner}

    async def _load_co_occurrences(self, edge_sets: Iterable[EdgeSet]) -> None:
        owner_ids = {edge_set.owner.id for edge_set in edge_sets} - self._loaded_owner_ids
        if not owner_ids:
            return
        self._loaded_owner_ids |= owner_ids
        generation, edge_sets_by_id = self._topology.generation, self._topology.edge_sets
        since_us, until_us, as_of_us = self._time_range
        if as_of_us is None:
            rows = await runs.list_edge_sets_in_window(
                self._clickhouse, generation, owner_ids, since_us, until_us
            )
        else:
            rows = await runs.list_edge_sets_as_of(self._clickhouse, generation, owner_ids, as_of_us)
        for owner_id, edge_set_ids in rows:
            # A run's row can be ahead of the watermark, and refer to edge sets that are not loaded yet.
            group = frozenset(
                edge_set
                for edge_set in map(edge_sets_by_id.get, edge_set_ids)
                if edge_set is not None and edge_set.owner.id == owner_id
            )
            for edge_set in group:
                self._co_occurrences.setdefault(edge_set, []).append(group)
