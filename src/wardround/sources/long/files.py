"""A long table's file, in pieces that fit in memory."""

import gzip
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from wardround.files.errors import WardroundError, listed
from wardround.files.frames import OwnTable
from wardround.files.reading import Form, read_file, read_pieces, read_table
from wardround.files.tables import Table

REQUIRED = {
    "stays": ("stay_id", "patient_id", "entered", "left", "age", "sex", "died"),
    "measurements": ("stay_id", "time", "name", "value", "unit"),
    "infusions": ("stay_id", "start", "stop", "name", "value", "unit"),
    "events": ("stay_id", "time", "name"),
    "concepts": ("name", "concept"),
}
_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".txt", ".xlsx", ".csv.gz")
_BYTES_AT_ONCE = 30_000_000


def find(folder: Path, table: str) -> Path | None:
    names = [table + suffix for suffix in _SUFFIXES]
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise WardroundError(f"{folder} has '{table}' more than once: {listed(each.name for each in found)}. Keep one.")
    return next(iter(found), None)


def whole(path: Path, table: str) -> Table:
    return read_table(path, Form(REQUIRED[table]))


def in_pieces(path: Path, table: str) -> Iterator[Table]:
    """Rows keep their numbers. A table may have no rows."""
    try:
        yield from _pieces(path, REQUIRED[table])
    except (OSError, EOFError) as error:
        raise WardroundError(f"{path} cannot be read: {error}") from None
    except WardroundError as error:
        if not str(error).endswith("has no rows."):
            raise


def _pieces(path: Path, required: Sequence[str]) -> Iterator[Table]:
    form, done = Form(required), 0
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".gz"):
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as text:
            header, name = b"", OwnTable(path.with_suffix("") if path.suffix.lower() == ".gz" else path)
            while block := text.read(_BYTES_AT_ONCE):
                # UTF-16 has no single byte that ends a line.
                block += text.read() if b"\0" in block[:100] else text.readline()
                yield _renumbered(path, read_file(io.BytesIO(header + block), form, name).cells, done)
                header = header or block[: block.find(b"\n", block.lower().find(b"stay")) + 1]
                done += block.count(b"\n") - (0 if done else header.count(b"\n"))
    else:
        yield from read_pieces(path, form)


def _renumbered(path: Path, cells: pd.DataFrame, done: int) -> Table:
    return Table(str(path), cells.set_axis(cells.index + done))
