import pytest

from thalweg_local.clickhouse import query_cache
from thalweg_local.clickhouse.query_cache import QueryCache

TABLES = ("watermarks", "events")
INSERT = b"INSERT INTO `watermarks` (workspace) FORMAT MsgPack"


@pytest.mark.parametrize(
    ("statement", "expected_tables"),
    [(b"SELECT 1", ["watermarks", "events"]), (INSERT, ["events"]), (b"DROP DATABASE thalweg", [])],
)
def test_statement_invalidates_only_tables_it_could_modify(statement, expected_tables):
    cache = QueryCache()
    for table in TABLES:
        cache.get_table_entries(table)["query"] = b"result"
    with cache.track_statement(statement):
        pass
    assert [table for table in TABLES if cache.get_table_entries(table)] == expected_tables


def test_result_of_query_that_overlaps_write_is_not_shared():
    cache = QueryCache()
    entries_before_write = cache.get_table_entries("watermarks")
    with cache.track_statement(INSERT):
        entries_during_write = cache.get_table_entries("watermarks")
    entries_before_write["query"] = entries_during_write["query"] = b"stale"
    assert not cache.get_table_entries("watermarks")


def test_full_table_evicts_least_recently_used_result(monkeypatch):
    monkeypatch.setattr(query_cache, "_MAX_RESULTS_PER_TABLE", 2)
    cache = QueryCache()
    for key in "abac":
        cache.get_table_entries("watermarks").setdefault(key, b"result")
    assert set(cache.get_table_entries("watermarks")) == {"a", "c"}
