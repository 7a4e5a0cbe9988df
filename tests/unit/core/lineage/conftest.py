import pytest

from thalweg_infra.clickhouse.tables import observations


@pytest.fixture(autouse=True)
def stub_time_spans(monkeypatch):
    """The edge set with id N was observed only at N seconds after the epoch."""

    async def get_edge_set_time_ranges(clickhouse, generation, edge_set_ids):
        return {edge_set_id: (edge_set_id * 10**9,) * 2 for edge_set_id in edge_set_ids}

    monkeypatch.setattr(observations, "get_edge_set_time_ranges", get_edge_set_time_ranges)
