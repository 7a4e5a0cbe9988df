"""Reading a workspace's events page by page."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from thalweg_cli.api_client import ApiClient
from thalweg_core.pagination import EventCursor, Pagination, encode_cursor
from thalweg_schemas.limits import MAX_PAGE_ITEMS


class _Page(msgspec.Struct):
    data: list[msgspec.Raw]
    pagination: Pagination


_decode_page = msgspec.json.Decoder(_Page).decode


def iter_event_pages(
    api: ApiClient, filters: dict[str, Any], since: int
) -> Iterator[tuple[list[msgspec.Raw], int]]:
    """Yield each page of events after the sequence `since`, with the total count that matches `filters`."""
    cursor = encode_cursor(EventCursor(id=str(since)))
    return _iter_pages(api, "/v1/lineage/events", filters, cursor)


def iter_snapshots(api: ApiClient, run_id: str | None) -> Iterator[msgspec.Raw]:
    for page, _ in _iter_pages(api, "/v1/lineage/snapshots", {"runId": run_id}, None):
        yield from page


def _iter_pages(
    api: ApiClient, path: str, filters: dict[str, Any], cursor: str | None
) -> Iterator[tuple[list[msgspec.Raw], int]]:
    """Yield pages, and prefetch the next one.

    Stops at the first page's `total_count`. Otherwise, a copy into the same workspace would never end.
    """

    def fetch_page(cursor: str | None) -> _Page:
        return _decode_page(api.call("GET", path, **filters, _take=MAX_PAGE_ITEMS, _cursor=cursor))

    page = fetch_page(cursor)
    total_count = remaining_count = page.pagination.total_count
    executor = ThreadPoolExecutor(1)  # no `with`: after Ctrl-C, it would block until the retries time out
    while (remaining_count := remaining_count - len(page.data)) > 0 and page.pagination.next_cursor:
        next_page = executor.submit(fetch_page, page.pagination.next_cursor)
        yield page.data, total_count
        page = next_page.result()
    yield page.data, total_count
