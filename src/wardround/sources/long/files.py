"""A long table's file, in pieces that fit in memory."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from wardround.files.errors import WardroundError, listed, without_renaming
from wardround.files.frames import OwnTable
from wardround.files.reading import DAMAGE, UNPACKERS, Form, read_file, read_pieces, read_table
from wardround.files.tables import Table

REQUIRED = {
    "stays": ("stay_id", "patient_id", "entered", "left", "age", "sex", "died"),
    "measurements": ("stay_id", "time", "name", "value", "unit"),
    "infusions": ("stay_id", "start", "stop", "name", "value", "unit"),
    "events": ("stay_id", "time", "name"),
    "concepts": ("name", "concept"),
}
_TEXT = (".csv", ".tsv", ".txt")
_SUFFIXES = (".parquet", ".pq", ".xlsx", *(text + packing for text in _TEXT for packing in ("", *UNPACKERS)))
_BYTES_AT_ONCE = 30_000_000


def find(folder: Path, table: str) -> Path | None:
    names = [table + suffix for suffix in _SUFFIXES]
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise WardroundError(f"{folder} has '{table}' more than once: {listed(path.name for path in found)}. Keep one.")
    return next(iter(found), None)


def whole(path: Path, table: str) -> Table:
    with without_renaming():
        return read_table(path, Form(REQUIRED[table], lists_names=table == "concepts"))


def in_pieces(path: Path, table: str) -> Iterator[Table]:
    """Rows keep their numbers. A table may have no rows."""
    try:
        with without_renaming():
            yield from _pieces(path, REQUIRED[table])
    except DAMAGE as error:
        raise WardroundError(f"{path} cannot be read: {error}") from None
    except WardroundError as error:
        if not str(error).endswith("has no rows."):
            raise


def _pieces(path: Path, required: Sequence[str]) -> Iterator[Table]:
    form, unpack = Form(required), UNPACKERS.get(path.suffix.lower())
    if not unpack and path.suffix.lower() not in _TEXT:
        yield from read_pieces(path, form)
        return
    if not path.stat().st_size:
        raise WardroundError(f"{path} is empty. Export it again.")
    name = OwnTable(path.with_suffix("") if unpack else path)
    with path.open("rb") as file, io.BufferedReader(unpack(file)) if unpack else file as text:
        header, lines_done = b"", 0
        while block := text.read(_BYTES_AT_ONCE):
            # UTF-16 has no single byte that ends a line.
            block += text.read() if b"\0" in block[:100] else text.readline()
            if header and not block.strip(b",;|\t\r\n "):
                continue
            table = read_file(io.BytesIO(header + block), form, name)
            yield replace(table, name=str(path), cells=table.cells.set_axis(table.cells.index + lines_done))
            if not header:
                above_first_row = block.split(b"\n", table.cells.index[0] - 1)[:-1]
                header = b"\n".join([*above_first_row, b""])
                lines_done -= len(above_first_row)
            lines_done += block.count(b"\n")
