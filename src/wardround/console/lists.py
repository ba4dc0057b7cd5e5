"""Lists of patients: searched, sorted and paged."""

from typing import Any, Generic, Literal, TypeVar

import pandas as pd
from pydantic import BaseModel, Field

from wardround.console.shapes import Name, Schema, records

Row = TypeVar("Row", bound=BaseModel)


class ListQuery(Schema):
    search: Name = ""
    """Part of an id."""
    outcome: Literal["any", "died", "survived"] = "any"
    descending: bool = True
    page: int = Field(default=1, ge=1, le=10**9)
    size: int = Field(default=25, ge=1, le=200)


class Page(Schema, Generic[Row]):
    total: int
    rows: list[Row]


def page_of(rows: pd.DataFrame, ids: str, died: str, sort: str, query: ListQuery) -> dict[str, Any]:
    """Held-out patients come first, whatever the order."""
    chosen = rows[ids].str.lower().str.contains(query.search.strip().lower(), regex=False)
    if query.outcome != "any":
        chosen &= rows[died] == (query.outcome == "died")
    keys = pd.DataFrame(
        {"met": rows["split"] != "test", "length": rows[ids].str.len() * (sort == ids), "key": rows[sort]}
    )
    order = keys[chosen].sort_values(list(keys.columns), ascending=[True, *[not query.descending] * 2]).index
    start = (query.page - 1) * query.size
    return {"total": len(order), "rows": records(rows.loc[order[start : start + query.size]])}
