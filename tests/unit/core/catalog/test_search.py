from thalweg_core.catalog.search import decode_search_offset, search_entries


def test_search_pages_rank_suffix_matches_then_shorter_names(builder):
    for name in "orders_v2", "warehouse.ORDERS", "customers", "raw.orders":
        builder.add_node(name)
    first_page = search_entries(builder.topology, "Orders", None, 0, 2)
    offset = decode_search_offset(first_page.pagination.next_cursor)
    last_page = search_entries(builder.topology, "Orders", None, offset, 2)
    assert [entry.name for entry in first_page.data + last_page.data] == [
        "raw.orders",
        "warehouse.ORDERS",
        "orders_v2",
    ]
    assert (last_page.pagination.has_more, last_page.pagination.total_count) == (False, 3)


def test_search_does_not_match_across_names(builder):
    builder.add_node("ab")
    builder.add_node("cd")
    assert search_entries(builder.topology, "bc", None, 0, 10).data == []
