"""What every request and answer of the API is made of."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from wardround.files.errors import WardroundError

Name = Annotated[str, Field(max_length=500)]
Number = Annotated[float, Field(ge=-1e12, le=1e12)]
Numbers = list[float | None]


class NotFoundError(WardroundError):
    pass


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Problem(Schema):
    detail: str
    missing: list[str] = Field(default_factory=list)
    present: list[str] = Field(default_factory=list)
    """Of an upload: the columns that it lacks, and those of its own that may stand for them."""


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def numbers(values: Any) -> Numbers:
    return [each if np.isfinite(each) else None for each in np.asarray(values, dtype=float).tolist()]
