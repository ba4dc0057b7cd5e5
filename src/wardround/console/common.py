"""What both halves of the API share: limits, shapes, lists, and one turn at the models."""

import io
import threading
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import Annotated, Any, Generic, Literal, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from wardround.files.errors import WardroundError, WardroundWarning
from wardround.files.tables import Table, checked_table, read_cells

MOST_BYTES, MOST_ROWS, MOST_PATIENTS = 2_000_000, 5000, 50
_MOST_UNPACKED_BYTES = 25 * MOST_BYTES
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
    notes: list[str] = []
    with _TURN, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", WardroundWarning)
        yield notes
    notes += dict.fromkeys(str(each.message) for each in caught if each.category is WardroundWarning)


async def _content(request: Request) -> bytes:
    return await request.body()


Content = Annotated[bytes, Depends(_content)]


def uploaded_table(name: str, content: bytes, required: Sequence[str]) -> Table:
    """Read in memory, and never written anywhere. The first required column is the patients' ids."""
    path, unpacked, rows = PurePath(PurePath(name).name), 0, 0
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError):
        unpacked = sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).infolist())
    with suppress(OSError, pa.ArrowException):
        about = pq.read_metadata(io.BytesIO(content))
        rows, unpacked = about.num_rows, sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
    if rows <= MOST_ROWS and unpacked <= _MOST_UNPACKED_BYTES:
        table = checked_table(str(path), read_cells(path, io.BytesIO(content), required), required)
        if len(table.cells) <= MOST_ROWS and table.text(required[0]).nunique() <= MOST_PATIENTS:
            return table
    raise WardroundError(f"{path} is over the limit of {MOST_ROWS:,} rows or {MOST_PATIENTS} patients. Send fewer.")
