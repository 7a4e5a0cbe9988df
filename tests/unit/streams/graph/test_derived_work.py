"""G8: the rows that an event derives grow in proportion to its size."""

import json

import pytest

from tests.support.factories import make_column_lineage, make_dataset, make_facet, make_run_event
from thalweg_schemas import lossless_json
from thalweg_schemas.rows.graph import ALL_COLUMNS, Generation
from thalweg_schemas.run_state import RunState
from thalweg_streams.graph.run_rows import build_run_rows
from thalweg_streams.transform.lineage_extractor import EventLineage


def create_output(name, column_count, filter_count, *, name_length=1):
    schema = make_facet(fields=[{"name": f"{'c' * name_length}{index}"} for index in range(column_count)])
    filters = [f"source.{'f' * name_length}{index}" for index in range(filter_count)]
    return make_dataset(name, schema=schema, columnLineage=make_column_lineage(filters))


def get_column_edges(event):
    return [edge for edge_set in EventLineage(event, "").edge_sets.values() for edge in edge_set.columns]


@pytest.mark.parametrize(
    "outputs",
    [
        [create_output(f"t{index}", 316, 316) for index in range(5)],
        [create_output(f"t{index}", 60, 60) for index in range(100)],
        [create_output("t", 100, 100, name_length=5_000)],
        [
            make_dataset(
                "t",
                columnLineage=make_column_lineage(
                    **{"c" * 100_000: [f"s.f{index}" for index in range(5_000)]}
                ),
            )
        ],
    ],
    ids=["wide outputs", "many outputs", "long names", "long target name"],
)
def test_column_edges_over_budget_lead_to_every_column(outputs):
    event = make_run_event(outputs=outputs)
    edges = get_column_edges(event)
    assert len(lossless_json.encode(edges)) < 3 * len(json.dumps(event))
    assert {edge.target_column for edge in edges} == {ALL_COLUMNS}
    reference_count = json.dumps(outputs).count('"field"')
    assert len(edges) == reference_count


def test_ordinary_filters_are_expanded_for_each_column():
    lineage = make_column_lineage(
        [f"orders.filter{index}" for index in range(20)],
        **{f"c{index}": [f"orders.c{index}"] for index in range(200)},
    )
    event = make_run_event(outputs=[make_dataset("wide", columnLineage=lineage)])
    assert len(get_column_edges(event)) == 200 + 20 * 200


def test_run_rows_grow_linearly_with_nodes_and_index_keys():
    node_ids = list(range(1, 3_001))
    state = RunState(make_run_event()["run"]["runId"], "openlineage", 0, 0, node_ids=node_ids, job=(0, 1))
    state.edge_sets = [(node_id, node_id) for node_id in node_ids]
    state.status_transitions = list(range(3_000))

    previous_keys = [(negated_start_us, "") for negated_start_us in range(1, 3_000)]

    rows = build_run_rows(Generation("w", 0), state, previous_keys)

    copied_value_count = sum((len(row.owners) + 2) * (1 + len(row.shapes) + len(row.moves)) for row in rows)
    assert copied_value_count < 30 * len(node_ids)
    assert {row.owners[0]: row.shapes for row in rows if row.owners and not row.gone} == {
        index: [index] for index in node_ids
    }
    assert (1, node_ids) in [(row.age, row.owners) for row in rows if row.gone]
