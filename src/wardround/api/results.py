"""Where a function's table is written."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from wardround.files.errors import WardroundError, recorded_warnings
from wardround.files.frames import path_of

if TYPE_CHECKING:
    import pandas as pd

    from wardround.files.frames import TableLike

Location = str | PathLike[str]


def check_result_file(out: Location | None, data: TableLike, suffix: str = ".csv") -> None:
    if out is None:
        return
    if Path(out).suffix.lower() != suffix:
        raise WardroundError(f"{out} would be a {suffix} file. Give it a name that ends so.")
    if (source := path_of(data)) and Path(out).resolve() == source.resolve():
        raise WardroundError(f"{out} is the input, which would be lost. Choose another name for the output.")


def saved(table: pd.DataFrame, out: Location | None) -> pd.DataFrame:
    """A table has no place for warnings, so they go in its `attrs`, and in a file beside it."""
    from wardround.files.outputs import write_table, write_warnings

    if out is not None:
        write_table(table, Path(out))
        write_warnings(recorded_warnings(), Path(f"{out}.warnings.txt"))
    table.attrs["warnings"] = recorded_warnings()
    return table
