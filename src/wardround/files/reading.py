"""Reading a person's table: CSV, xlsx, Parquet or a frame, however it was saved."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePath
from typing import Any, BinaryIO, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from wardround.files.errors import MissingColumnsError, WardroundError, listed, warn
from wardround.files.frames import OwnTable, TableLike, path_of
from wardround.files.headers import TOTAL, sheet_rows, text_rows, under_header
from wardround.files.tables import Table, plain_name

_DAMAGE = (
    *(OSError, EOFError, NotImplementedError, UnicodeDecodeError),
    *(csv.Error, zlib.error, zipfile.BadZipFile, CalamineError, pa.ArrowException),
)
_NO_ID_BUT_A_UNIT = r"|[-#]|[(\[].*[)\]]|id|text|units?:?"
_PARQUET, _ROWS_IN_A_PIECE, _MOST_ROWS_IN_PIECES = (".parquet", ".pq"), 500_000, 2_000_000_000


class Limits(NamedTuple):
    rows: int = 100_000_000
    columns: int = 5000
    text_bytes: int = 1_000_000_000
    """Of a text file or an xlsx file, once unpacked."""
    parquet_bytes: int = 100_000_000_000
    """Once unpacked."""
    remedy: str = "Leave some out or, if it is text, save it as Parquet."


_USUAL_LIMITS = Limits()


@dataclass(frozen=True)
class Form:
    """A kind of table."""

    required: Sequence[str]
    """The first holds the ids."""
    others: Mapping[tuple[str, ...], Callable[[Table], Table]] = field(default_factory=dict)
    """Tables of other shapes, by the columns that tell them, and what makes them ours."""


def read_table(given: TableLike, form: Form) -> Table:
    own = given if isinstance(given, OwnTable) else OwnTable(given)
    if (path := path_of(own)) is None:
        return _checked("The table", _frame_cells(own.source), form, own)
    if not path.is_file():
        raise WardroundError(f"{path} does not exist. Check the path.")
    try:
        with path.open("rb") as file:
            return read_file(file, form, own)
    except OSError as error:
        raise WardroundError(f"{path} cannot be read: {error}") from None


def read_pieces(given: TableLike, form: Form) -> Iterator[Table]:
    """A large Parquet file in pieces that fit in memory, whose rows keep their numbers. Any other table is one."""
    own = given if isinstance(given, OwnTable) else OwnTable(given)
    if not (path := path_of(own)) or path.suffix.lower() not in _PARQUET or not path.is_file():
        yield read_table(own, form)
        return
    try:
        if (rows := pq.read_metadata(path).num_rows) > _MOST_ROWS_IN_PIECES:
            raise WardroundError(f"{path} is over the limit of {_MOST_ROWS_IN_PIECES:,} rows. Leave some out.")
        if rows <= _ROWS_IN_A_PIECE:
            yield read_table(own, form)
            return
        texts = [each.name for each in pq.read_schema(path) if each.type in (pa.string(), pa.large_string())]
        with pq.ParquetFile(path, read_dictionary=texts) as file:
            done = 0
            for batch in file.iter_batches(_ROWS_IN_A_PIECE):
                cells = _frame_cells(batch.to_pandas())
                yield _checked(str(path), cells.set_axis(cells.index + done), form, own)
                done += len(batch)
    except _DAMAGE as error:
        raise WardroundError(f"{path} cannot be read: {error}") from None


def read_file(file: BinaryIO, form: Form, own: OwnTable, limits: Limits = _USUAL_LIMITS) -> Table:
    """`own.source` only names the file, and tells its format."""
    path = PurePath(path_of(own) or "")
    names = {*form.required, *chain(*form.others), *map(plain_name, own.columns.values())}

    def limit(amount: int, most: int, of_what: str) -> None:
        if amount > most:
            raise WardroundError(f"{path} is over the limit of {most:,} {of_what}. {limits.remedy}")

    try:
        match path.suffix.lower():
            case suffix if suffix in _PARQUET:
                about = pq.read_metadata(file)
                limit(about.num_rows, limits.rows, "rows")
                limit(about.num_columns, limits.columns, "columns")
                groups = map(about.row_group, range(about.num_row_groups))
                limit(sum(each.total_byte_size for each in groups), limits.parquet_bytes, "bytes")
                cells = _frame_cells(pd.read_parquet(file))
            case ".xlsx":
                limit(sum(each.file_size for each in zipfile.ZipFile(file).infolist()), limits.text_bytes, "bytes")
                cells = under_header(path, sheet_rows(file, names), names)
            case ".csv" | ".tsv" | ".txt":
                limit(file.seek(0, io.SEEK_END), limits.text_bytes, "bytes")
                file.seek(0)
                cells = under_header(path, text_rows(path, file.read(), names), names)
            case ".gz":
                with gzip.open(file) as packed:
                    limit(len(content := packed.read(limits.text_bytes + 1)), limits.text_bytes, "bytes")
                cells = under_header(path, text_rows(path, content, names), names)
            case _:
                raise WardroundError(f"{path} is not a .csv, .csv.gz, .tsv, .xlsx or .parquet file. Save it as one.")
    except _DAMAGE as error:
        raise WardroundError(f"{path} cannot be read: {error}") from None
    limit(len(cells), limits.rows, "rows")
    limit(len(cells.columns), limits.columns, "columns")
    return _checked(str(path), cells, form, own)


def _frame_cells(frame: Any) -> pd.DataFrame:
    if not hasattr(frame, "__arrow_c_stream__"):
        raise WardroundError(f"A {type(frame).__name__} is no table. Give a path, or a pandas, polars or Arrow frame.")
    cells: pd.DataFrame = frame if isinstance(frame, pd.DataFrame) else pa.table(frame).to_pandas()
    if indexed := [name for name in cells.index.names if name is not None and name not in cells]:
        cells = cells.reset_index(indexed)
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1))


def _checked(name: str, cells: pd.DataFrame, form: Form, own: OwnTable) -> Table:
    cells.columns = pd.Index([plain_name(column) for column in cells.columns])
    ignored, ours = set(map(plain_name, own.ignore)), {plain_name(b): plain_name(a) for a, b in own.columns.items()}
    if len(ours) < len(own.columns):
        raise WardroundError(f"One column of {name} cannot stand for two. Give each of theirs once.")
    if absent := sorted({*ignored, *ours} - set(cells.columns)):
        raise WardroundError(f"{name} has no column {listed(absent)} to rename or ignore. It has: {listed(cells)}.")
    # A column with no name is a saved index or a spreadsheet's margin.
    is_kept = [column not in ignored and not re.fullmatch(r"(unnamed:_\d+)?", column) for column in cells.columns]
    cells = cells.loc[:, is_kept].rename(columns=ours)
    if repeated := [column for column, count in Counter(cells.columns).items() if count > 1]:
        raise WardroundError(f"{name} has more than one column named {listed(repeated)}. Rename or ignore one.")
    telling = next((each for each in (form.required, *form.others) if set(each) <= set(cells.columns)), None)
    if telling is None:
        missing = [column for column in form.required if column not in cells]
        raise MissingColumnsError(
            f"{name} needs the column {listed(missing)}. It has: {listed(cells)}. "
            f"If one of those is it, say so with --column {missing[0]}=NAME.",
            missing,
            cells.columns,
        )
    table = _without_margins(Table(name, cells), telling[0])
    if table.cells.empty:
        raise WardroundError(f"{name} has no rows.")
    return table if telling is form.required else form.others[tuple(telling)](table)


def _without_margins(table: Table, id_column: str) -> Table:
    """Without rows that are empty, that give the units, or that sum up the others."""
    cells = table.cells
    if cells.empty or (pd.api.types.is_integer_dtype(cells[id_column].dtype) and not cells[id_column].hasnans):
        return table
    distinct, place = table.distinct([id_column, cells.columns[0]])
    ids, first = (distinct.text(column).str.lower() for column in (id_column, cells.columns[0]))
    is_total = ids.str.fullmatch(TOTAL) | ((ids == "") & first.str.fullmatch(TOTAL))
    top = Table(table.name, cells.iloc[:1])
    is_units = re.fullmatch(_NO_ID_BUT_A_UNIT, ids.iloc[0]) and not any(map(top.has_number, cells.columns))
    is_margin = is_total.to_numpy(dtype=bool)[place] | ((cells.index == cells.index[0]) & bool(is_units))
    is_empty = cells.isna().all(axis=1).to_numpy()
    if (is_margin := is_margin & ~is_empty).any():
        warn(f"{table.name}: row {listed(cells.index[is_margin])} holds units or totals, and is left out.")
    return Table(table.name, cells[~is_margin & ~is_empty])
