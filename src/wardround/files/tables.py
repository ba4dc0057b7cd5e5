"""Reading a person's table: CSV, xlsx or Parquet, however it was saved."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NoReturn

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from wardround.files.errors import WardroundError, listed

TableLike = str | PathLike[str] | pd.DataFrame

_HEADER_WITHIN_ROWS = 30
_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_NO_IDS = ("", "total", "totals", "grand total", "sum", "mean", "average")
_INVISIBLE = "[\x00\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}]"
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_DECIMAL_COMMA = r"[-+]?\d+,\d+(?:e[-+]?\d+)?"
_GROUPED_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


@dataclass(frozen=True)
class Table:
    """Cells under plain column names, indexed by the row numbers that the user sees."""

    name: str
    cells: pd.DataFrame

    def refuse(self, wrong: npt.NDArray[np.bool_], column: str, problem: str) -> NoReturn:
        """Stop at the first wrong cell of a column."""
        first = int(wrong.argmax())
        cell = self.cells[column].iloc[first]
        shown = "an empty cell" if pd.isna(cell) or cell == "" else f"'{cell}'"
        more = f" ({wrong.sum()} such rows)" if wrong.sum() > 1 else ""
        raise WardroundError(f"{self.name}, row {self.cells.index[first]}, column '{column}'{more}: {shown} {problem}")

    def text(self, column: str) -> "pd.Series[str]":
        """Trimmed text, empty where there is none. The number 7.0 reads as '7'."""
        cells = self.cells[column]
        if pd.api.types.is_float_dtype(cells):
            cells = cells.map(_cell_text)
        try:
            return cells.astype("string").fillna("").str.replace(_INVISIBLE, " ", regex=True).str.strip()
        except UnicodeError:
            raise WardroundError(f"{self.name}, column '{column}' is not UTF-8 text. Save it as text.") from None

    def identifiers(self, column: str) -> "pd.Series[str]":
        ids = self.text(column)
        if (wrong := ids.str.lower().isin(_NO_IDS).to_numpy(dtype=bool)).any():
            self.refuse(wrong, column, "is not an id. Fill it in, or remove the row if it is a note or a total.")
        return ids

    def choices(self, column: str, allowed: Collection[str]) -> "pd.Series[str]":
        words = self.text(column).str.lower()
        if (wrong := ~words.isin(allowed).to_numpy()).any():
            self.refuse(wrong, column, f"is not one of {listed(filter(None, allowed))}.")
        return words

    def is_numeric(self, column: str) -> bool:
        """Whether the column is meant as numbers: it has one, or it is empty."""
        cells = self.cells[column]
        if pd.api.types.is_datetime64_any_dtype(cells):
            return False
        values, filled = self.parse(column)
        return not filled.any() or bool(np.isfinite(values).any())

    def numbers(self, column: str) -> npt.NDArray[np.float64]:
        """The column's numbers, NaN where it is empty."""
        values, filled = self.parse(column)
        if (wrong := filled & ~np.isfinite(values)).any():
            self.refuse(wrong, column, "is not a number. Correct it, or leave it empty if it is unknown.")
        return values

    def parse(self, column: str) -> tuple[npt.NDArray[np.float64], npt.NDArray[np.bool_]]:
        """The numbers that can be read, and which cells are filled."""
        cells = self.cells[column]
        if pd.api.types.is_numeric_dtype(cells):
            values = cells.to_numpy(dtype=float, na_value=np.nan)
            return values, ~np.isnan(values)
        text = self.text(column).str.lower().str.replace("\N{MINUS SIGN}", "-").replace(_TRUTH)
        if (comma := text.str.fullmatch(_DECIMAL_COMMA).to_numpy(dtype=bool)).any():
            if text.str.contains(".", regex=False).any() or text[comma].str.fullmatch(_GROUPED_THOUSANDS).all():
                problem = "could have a decimal comma or a thousands separator. Write it like 1234.5."
                self.refuse(comma, column, problem)
            text = text.str.replace(",", ".")
        readable = pd.to_numeric(text, errors="coerce").notna().to_numpy()
        values = np.full(len(text), np.nan)
        # to_numeric can be off in the last digit, which would set a CSV apart from its Parquet twin.
        values[readable] = text[readable].to_numpy(dtype=object).astype(float)
        return values, ~text.isin(_NO_VALUE).to_numpy()


def read_table(source: Path | pd.DataFrame, required: Sequence[str]) -> Table:
    """Read a file or frame that must have the `required` columns."""
    if isinstance(source, pd.DataFrame):
        return checked_table("The table", _numbered(source), required)
    return checked_table(str(source), _read_file(source, required), required)


def checked_table(name: str, cells: pd.DataFrame, required: Sequence[str]) -> Table:
    cells.columns = pd.Index([plain_name(column) for column in cells.columns])
    # A column with no name is a saved index or a spreadsheet's margin.
    cells = cells.loc[:, [not re.fullmatch(r"(unnamed:_\d+)?", column) for column in cells.columns]]
    if repeated := [column for column, count in Counter(cells.columns).items() if count > 1]:
        raise WardroundError(f"{name} has more than one column named {listed(repeated)}. Rename or remove one.")
    if missing := [column for column in required if column not in cells]:
        raise WardroundError(f"{name} needs the column {listed(missing)}. It has: {listed(cells.columns)}.")
    if cells.empty:
        raise WardroundError(f"{name} has no rows.")
    return Table(name, cells)


def plain_name(header: object) -> str:
    return re.sub(r"[\s-]+", "_", str(header).strip().lower())


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_file(path: Path, required: Sequence[str]) -> pd.DataFrame:
    if not path.is_file():
        raise WardroundError(f"{path} does not exist. Check the path.")
    try:
        with path.open("rb") as file:
            return read_cells(path, file, required)
    except OSError as error:
        raise WardroundError(f"{path} cannot be read: {error}") from None


def read_cells(path: PurePath, file: BinaryIO, required: Sequence[str]) -> pd.DataFrame:
    """`path` only names the file, and tells its format."""
    try:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                return _numbered(pd.read_parquet(file))
            case ".xlsx":
                rows = _sheet_rows(file, required)
            case ".csv" | ".tsv" | ".txt":
                rows = _text_rows(file, required)
            case _:
                raise WardroundError(f"{path} is not a .csv, .tsv, .xlsx or .parquet file. Save it as one.")
    except UnicodeDecodeError:
        raise WardroundError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, csv.Error, CalamineError, pa.ArrowException) as error:
        raise WardroundError(f"{path} cannot be read: {error}") from None
    return _under_header(path, rows, required)


def _text_rows(file: BinaryIO, required: Sequence[str]) -> list[list[str]]:
    with io.TextIOWrapper(file, encoding="utf-8-sig", newline="") as text:
        top = list(islice(text, _HEADER_WITHIN_ROWS))
        separator = max(",;\t|", key=lambda mark: _best_header(list(csv.reader(top, delimiter=mark)), required))
        text.seek(0)
        return list(csv.reader(text, delimiter=separator, skipinitialspace=True))


def _sheet_rows(file: BinaryIO, required: Sequence[str]) -> list[list[str]]:
    book = CalamineWorkbook.from_filelike(file)
    sheets = (book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names)
    rows = max(sheets, key=lambda sheet: _best_header(sheet, required)[0])
    return [[_cell_text(cell) for cell in row] for row in rows]


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if np.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    return "" if cell is pd.NA else str(cell)


def _best_header(rows: Sequence[Sequence[Any]], required: Sequence[str]) -> tuple[int, int]:
    """How many required names the best of the top rows holds, and minus its place, so the first wins."""
    names = ({plain_name(cell).strip('_"') for cell in row} for row in rows[:_HEADER_WITHIN_ROWS])
    return max(((len(row & set(required)), -place) for place, row in enumerate(names)), default=(0, 0))


def _under_header(path: PurePath, rows: list[list[str]], required: Sequence[str]) -> pd.DataFrame:
    if not rows:
        raise WardroundError(f"{path} is empty.")
    found, minus_place = _best_header(rows, required)
    header, body = rows[-minus_place], {}
    if found < len(required):
        return pd.DataFrame(columns=header)
    width = max(place for place, name in enumerate(header) if name.strip()) + 1
    for number, row in enumerate(rows[1 - minus_place :], start=2 - minus_place):
        if not "".join(row).strip() or row == header:
            continue
        if len(row) < width or "".join(row[width:]).strip():
            raise WardroundError(
                f"{path}, row {number} has {len(row)} cells under a header of {width}. "
                "Complete the row, or remove it if it is a note."
            )
        body[number] = row[:width]
    return pd.DataFrame(list(body.values()), index=list(body), columns=header[:width], dtype="string")
