"""Where a function's table is written."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from wardround.files.errors import WardroundError

if TYPE_CHECKING:
    import pandas as pd

    from wardround.files.tables import TableLike

Location = str | PathLike[str]


def check_result_file(out: Location | None, data: TableLike) -> None:
    if out is None:
        return
    if Path(out).suffix.lower() != ".csv":
        raise WardroundError(f"{out} would be a CSV file. Give it a name that ends in .csv.")
    if isinstance(data, str | Path) and Path(out).resolve() == Path(data).resolve():
        raise WardroundError(f"{out} is the input, which would be lost. Choose another name for the output.")


def saved(table: pd.DataFrame, out: Location | None) -> pd.DataFrame:
    from wardround.files.outputs import write_csv

    if out is not None:
        write_csv(table, Path(out))
    return table
