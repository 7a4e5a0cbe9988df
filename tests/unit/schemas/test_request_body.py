import pytest

from thalweg_schemas import request_body


@pytest.mark.parametrize("innermost", [b"{}", b'{"a":1}'])
def test_depth_200_is_accepted_and_201_is_rejected(innermost):
    def make_nested_body(depth):
        return b'{"a":' * (depth - 1) + innermost + b"}" * (depth - 1)

    assert request_body.inspect_body(make_nested_body(200), "event").item_count == 1
    for lines in (False, True):
        with pytest.raises(request_body.TooDeepError):
            request_body.inspect_body(make_nested_body(201), "event", lines=lines)


@pytest.mark.parametrize("body", [b"{},{}", b"{}],[{}", b"]["])
def test_body_that_is_valid_only_inside_brackets_is_rejected(body):
    with pytest.raises(request_body.InvalidJsonError):
        request_body.inspect_body(body, "lab")


@pytest.mark.parametrize(
    ("body", "lines"), [(b'[ {"a": 1e400} ,7,\n{}]', False), (b'{"a": 1e400}\r\n \n7\n{}', True)]
)
def test_split_items_matches_metadata_and_inverts_join_items(body, lines):
    framing, item_count, failures = request_body.inspect_body(body, "batch", lines=lines)
    items = [bytes(item) for item in request_body.split_items(body, framing)]
    assert (item_count, list(failures), [item.strip() for item in items]) == (
        3,
        [1],
        [b'{"a": 1e400}', b"7", b"{}"],
    )
    assert [
        bytes(item) for item in request_body.split_items(request_body.join_items(items, framing), framing)
    ] == items
