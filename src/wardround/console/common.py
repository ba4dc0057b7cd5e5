"""What both halves of the API share: limits, shapes, lists, and one turn at the models."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Annotated, Any, Generic, Literal, TypeVar

import numpy as np
import pandas as pd
from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from wardround.files.errors import WardroundError, gathered_warnings
from wardround.files.frames import OwnTable
from wardround.files.reading import Form, Limits, read_file
from wardround.files.tables import Table

MOST_BYTES, MOST_ROWS, MOST_PATIENTS = 2_000_000, 5000, 50
_MOST_UNPACKED_BYTES = 25 * MOST_BYTES
_LIMITS = Limits(MOST_ROWS, text_bytes=_MOST_UNPACKED_BYTES, parquet_bytes=_MOST_UNPACKED_BYTES, remedy="Send less.")
_TURN = threading.Lock()

Row = TypeVar("Row", bound=BaseModel)
Name = Annotated[str, Field(max_length=500)]
Number = Annotated[float, Field(ge=-1e12, le=1e12)]
Numbers = list[float | None]
FILE_BODY = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
}


class NotFoundError(WardroundError):
    pass


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Problem(Shape):
    detail: str


class ListQuery(Shape):
    search: Name = ""
    """Part of an id."""
    outcome: Literal["any", "died", "survived"] = "any"
    descending: bool = True
    page: int = Field(default=1, ge=1, le=10**9)
    size: int = Field(default=25, ge=1, le=200)


class Page(Shape, Generic[Row]):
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


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def numbers(values: Any) -> Numbers:
    return [each if np.isfinite(each) else None for each in np.asarray(values, dtype=float).tolist()]


@contextmanager
def a_turn() -> Iterator[list[str]]:
    """One request at a time uses the models. Yields a list, which has the warnings once the block ends."""
    with _TURN, gathered_warnings() as notes:
        yield notes


async def _content(request: Request) -> bytes:
    return await request.body()


Content = Annotated[bytes, Depends(_content)]


def uploaded_table(name: str, content: bytes, form: Form) -> Table:
    """Read in memory, and never written anywhere."""
    path = PurePath(name).name
    table = read_file(io.BytesIO(content), form, OwnTable(path), _LIMITS)
    if table.text(form.required[0]).nunique() > MOST_PATIENTS:
        raise WardroundError(f"{path} is over the limit of {MOST_PATIENTS} patients. Send fewer.")
    return table
