import pytest

from thalweg_core.catalog.listings import list_entries, list_namespaces
from thalweg_core.errors import InvalidCursorError
from thalweg_core.pagination import EventCursor, encode_cursor


def fetch_all_pages(list_page):
    pages = [list_page(None)]
    while pages[-1].pagination.has_more:
        pages.append(list_page(pages[-1].pagination.next_cursor))
    return pages


def get_names(page):
    return [entry.name for entry in page.data]


@pytest.mark.parametrize(
    ("take", "expected"),
    [(1, ["a", "b", "c", "d"]), (2, ["ab", "cd"]), (3, ["abc", "d"]), (4, ["abcd"]), (5, ["abcd"])],
)
def test_pages_end_at_namespace_boundary(builder, take, expected):
    for namespace in "earlier", "example", "later":
        for name in "dcba":
            builder.add_node(name, namespace=namespace)
    pages = fetch_all_pages(lambda cursor: list_entries(builder.topology, "dataset", "example", cursor, take))
    assert ["".join(get_names(page)) for page in pages] == expected
    assert {page.pagination.total_count for page in pages} == {4}


def test_insertion_before_cursor_does_not_repeat_entry(builder):
    for name in "bcd":
        builder.add_node(name)
    cursor = list_entries(builder.topology, "dataset", None, None, 2).pagination.next_cursor
    builder.add_node("a")
    assert get_names(list_entries(builder.topology, "dataset", None, cursor, 2)) == ["d"]


def test_long_names_give_short_cursors(builder):
    names = ["x" * 5_000 + suffix for suffix in "abc"]
    for name in names:
        builder.add_node(name)
    pages = fetch_all_pages(lambda cursor: list_entries(builder.topology, "dataset", None, cursor, 1))
    assert [name for page in pages for name in get_names(page)] == names
    assert all(len(page.pagination.next_cursor) < 1_000 for page in pages[:-1])


def test_namespace_pages_count_jobs_and_datasets(builder):
    builder.add_edge_set("job", ["a"], ["b"])
    builder.add_node("c", namespace="files")
    pages = fetch_all_pages(lambda cursor: list_namespaces(builder.topology, cursor, 1))
    counts = [[(entry.name, entry.job_count, entry.dataset_count) for entry in page.data] for page in pages]
    assert counts == [[("db", 1, 2)], [("files", 0, 1)]]


def test_cursor_of_other_listing_raises_invalid_cursor(builder):
    with pytest.raises(InvalidCursorError):
        list_namespaces(builder.topology, encode_cursor(EventCursor("1")), 1)
