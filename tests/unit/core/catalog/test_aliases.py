import pytest

from thalweg_schemas.records.control import Connector


@pytest.mark.parametrize(
    ("link_kind", "is_target_reported", "expected_name"),
    [("alias", True, "location"), ("table", True, "table"), ("table", False, "location")],
)
def test_symlink_prefers_reported_name_then_table_name(builder, link_kind, is_target_reported, expected_name):
    builder.link(
        link_kind, builder.add_node("location"), builder.add_node("table", is_reported=is_target_reported)
    )
    assert builder.get_dataset("location") is builder.get_dataset("table")
    assert builder.get_dataset("table").key == ("db", expected_name, "")


def test_rule_change_applies_to_existing_nodes(builder):
    builder.add_node("ORDERS", connector="dbt")
    builder.add_node("orders")
    builder.topology.apply_rules({"dbt": Connector("w", "dbt", fold_case=True)})
    assert builder.get_dataset("orders").list_aliases() == [("db", "ORDERS")]
    builder.topology.apply_rules({})
    assert builder.get_dataset("orders").list_aliases() == []


def test_private_name_is_ambiguous_without_connector(builder):
    builder.topology.apply_rules({name: Connector("w", name, private_namespaces=("db",)) for name in "ab"})
    for connector in "ab":
        builder.add_node("orders", connector=connector)
    resolver = builder.topology.resolvers["dataset"]
    assert [node.key[2] for node in resolver.find_nodes("db", "orders", None)] == ["a", "b"]
    assert [node.key[2] for node in resolver.find_nodes("db", "orders", "b")] == ["b"]
