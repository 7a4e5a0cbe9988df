"""Queries stay within the ClickHouse server's limit on the size of a parameter."""

import asyncio

from tests.support.api_client import BATCH_PATH, EVENTS_PATH
from tests.support.factories import (
    generate_id,
    get_lab_path,
    make_column_lineage,
    make_dataset,
    make_facet,
    make_job_run_event,
    make_lab_event,
)
from thalweg_infra.clickhouse.client import ClickHouse
from thalweg_infra.clickhouse.tables import edge_sets, events, observations, quality_results, runs
from thalweg_schemas.rows.graph import Generation

UNKNOWN_IDS = list(range(10**19, 10**19 + 13_000))


def test_batch_of_10_000_new_runs_is_projected(api):
    status = api.deliver([make_job_run_event("job", run=generate_id()) for _ in range(10_000)], BATCH_PATH)
    assert (status["state"], api.count("/v1/runs")) == ("projected", 10_000)


def test_id_list_queries_return_same_rows_when_split(stack, api):
    run_id, assertions_facet = (
        generate_id(),
        make_facet(assertions=[{"assertion": "unique", "success": True}]),
    )
    output = make_dataset(
        "b", columnLineage=make_column_lineage(y=["a.x"]), dataQualityAssertions=assertions_facet
    )
    api.deliver(make_job_run_event("job", ["a"], [output], run=run_id))
    generation, condition = Generation(api.workspace, 0), f"WHERE workspace = '{api.workspace}'"
    stored_ids = [
        int(line)
        for table in ("node_log", "shape_log")
        for line in stack.run_sql(f"SELECT id FROM {table} {condition}").split()
    ]

    async def run_queries(extra_ids, extra_run_ids):
        node_ids, positions = [*extra_ids, *stored_ids], [*extra_ids, 1]
        async with ClickHouse(stack.settings, timeout=60) as clickhouse:
            return [
                await runs.get_run_states(clickhouse, generation, [*extra_run_ids, run_id]),
                await runs.list_edge_sets_in_window(clickhouse, generation, node_ids, 0, runs.LATEST_US),
                await runs.list_edge_sets_as_of(clickhouse, generation, node_ids, runs.LATEST_US),
                await runs.get_latest_runs(clickhouse, generation, node_ids, runs.LATEST_US),
                await runs.get_last_write(clickhouse, generation, node_ids, node_ids),
                await observations.get_edge_set_time_ranges(clickhouse, generation, node_ids),
                await observations.list_facet_versions(clickhouse, generation, node_ids),
                await quality_results.list_latest_quality_results(clickhouse, generation, node_ids),
                await edge_sets.get_column_edges(clickhouse, generation, positions),
                await events.read_events(clickhouse, api.workspace, positions),
            ]

    expected_results = asyncio.run(run_queries([], []))
    assert all(expected_results)
    assert asyncio.run(run_queries(UNKNOWN_IDS, [generate_id() for _ in UNKNOWN_IDS])) == expected_results


def test_filter_longer_than_one_field_matches(stack, api):
    event_type = "\N{TEST TUBE}\t\\'" * 40_000
    api.deliver(
        [make_lab_event(type=event_type), make_lab_event(type=event_type[:-1])], get_lab_path(generate_id())
    )

    async def count_matches():
        async with ClickHouse(stack.settings, timeout=60) as clickhouse:
            return await events.count_events(
                clickhouse, events.EventFilter(api.workspace, type=event_type), 0, 2
            )

    assert (asyncio.run(count_matches()), api.count(EVENTS_PATH)) == (1, 2)
