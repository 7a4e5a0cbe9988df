"""The query parameters of paginated routes. `thalweg_core.pagination` encodes and decodes the cursors."""

from typing import Annotated

from fastapi import Query

from thalweg_schemas.limits import MAX_PAGE_ITEMS

DEFAULT_TAKE = 100

Take = Annotated[int, Query(alias="_take", ge=1, le=MAX_PAGE_ITEMS)]
Cursor = Annotated[str | None, Query(alias="_cursor", description="The `nextCursor` of the previous page.")]
