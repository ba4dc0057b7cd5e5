"""Finding a table's header and body in the rows of a text file or a workbook."""

import csv
import io
import math
import re
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import PurePath
from typing import Any, BinaryIO

import pandas as pd
from charset_normalizer import from_bytes
from python_calamine import CalamineWorkbook

from wardround.files.errors import WardroundError, note
from wardround.files.tables import bare_name, cell_text

_HEADER_WITHIN_ROWS = 30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
TOTAL = r"(?:grand |sub-?)?(?:totals?|sum|mean|average)(?: .*|:)?"


def decoded(path: PurePath, content: bytes) -> str:
    # A table has too few letters to rank encodings by, so the first that can read it is taken.
    if not (readings := from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)):
        raise WardroundError(f"{path} is not UTF-8, UTF-16 or Western European text. Save it as 'CSV UTF-8'.")
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))


def text_rows(path: PurePath, content: bytes, names: Collection[str]) -> list[list[str]]:
    text = io.StringIO(decoded(path, content), newline="")
    top = list(islice(text, _HEADER_WITHIN_ROWS))
    separator = max(",;\t|", key=lambda mark: _best_header(list(csv.reader(top, delimiter=mark)), names))
    text.seek(0)
    return list(csv.reader(text, delimiter=separator, skipinitialspace=True))


def sheet_rows(file: BinaryIO, names: Collection[str]) -> list[list[str]]:
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    sheets = (book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names)
    rows = max(sheets, key=lambda sheet: _best_header(sheet, names)[0])
    return [[cell_text(cell) for cell in row] for row in rows]


def _best_header(rows: Sequence[Sequence[Any]], names: Collection[str]) -> tuple[int, int]:
    """How many of the names the best of the top rows holds, and minus its place, so the first wins."""
    wanted = set(map(bare_name, names))
    found = ({bare_name(cell).strip('_"') for cell in row} for row in rows[:_HEADER_WITHIN_ROWS])
    return max(((len(row & wanted), -place) for place, row in enumerate(found)), default=(0, 0))


def under_header(path: PurePath, rows: list[list[str]], names: Collection[str]) -> pd.DataFrame:
    if not any("".join(row).strip() for row in rows):
        raise WardroundError(f"{path} is empty.")
    found, minus_place = _best_header(rows, names)
    header, body = rows[-minus_place], {}
    if not found:
        return pd.DataFrame(columns=header)
    while rows[-1] is not header and _is_a_footnote(rows[-1]):
        if words := "".join(rows.pop()).strip():
            note(f"{path}: row {len(rows) + 1} is taken for a note, and left out: '{words}'.")
    width = max(place for place, name in enumerate(header) if name.strip()) + 1
    for number, row in enumerate(rows[1 - minus_place :], start=2 - minus_place):
        if not "".join(row).strip() or row == header:
            continue
        if (len(row) < width and not re.fullmatch(TOTAL, row[0].lower())) or "".join(row[width:]).strip():
            raise WardroundError(
                f"{path}, row {number}: the header has {width} cells, and this row has {len(row)}. "
                "Complete the row, or remove it if it is a note."
            )
        body[number] = row[:width] + [""] * (width - len(row))
    return pd.DataFrame(list(body.values()), index=list(body), columns=header[:width], dtype="string")


def _is_a_footnote(row: list[str]) -> bool:
    """Empty, or three words or more in one cell. Anything shorter may be a row that was cut off."""
    filled = [cell for cell in row if cell.strip()]
    return not filled or (len(filled) == 1 and len(filled[0].split()) > 2)
