"""Rows of a person's table that hold no data: empty ones, a row of units, and totals."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from wardround.arrays import Flags
from wardround.files.errors import listed, note
from wardround.files.headers import TOTAL
from wardround.files.tables import TRUTH, UNKNOWN, Table

_NO_ID_BUT_A_UNIT = r"|[-#]|[(\[].*[)\]]|id|text|units?:?"
_ROWS_TO_COMPARE = 50


def without_margins(table: Table, id_column: str | None) -> Table:
    """The units are kept as `Table.units`."""
    cells = table.cells
    if cells.empty or (id_column and pd.api.types.is_integer_dtype(cells[id_column]) and not cells[id_column].hasnans):
        return table
    is_empty = cells.isna().all(axis=1).to_numpy()
    is_total = (_totals(table, id_column) if id_column else _last_total(table)) & ~is_empty
    if is_total.any():
        note(f"{table.name}: row {listed(cells.index[is_total])} holds totals, and is left out.")
    units = _units(table, id_column)
    is_units = (cells.index == cells.index[0]) & bool(units)
    return replace(table, cells=cells[~(is_total | is_empty | is_units)], units=units)


def _totals(table: Table, id_column: str) -> Flags:
    columns = [id_column, table.cells.columns[0]]
    distinct, place = table.distinct(columns)
    ids, first = (distinct.text(column).str.lower() for column in columns)
    return (ids.str.fullmatch(TOTAL) | ((ids == "") & first.str.fullmatch(TOTAL))).to_numpy(dtype=bool)[place]


def _last_total(table: Table) -> Flags:
    """With no ids, "Total hip" may be a patient's operation. A total is the last row, and like no other."""
    first = table.text(table.cells.columns[0]).str.lower()
    is_total = np.zeros(len(first), bool)
    is_total[-1] = bool(re.fullmatch(TOTAL, first.iloc[-1])) and (first == first.iloc[-1]).sum() == 1
    return is_total


def _units(table: Table, id_column: str | None) -> dict[str, str]:
    """By column, if the first row gives units."""
    top, below = (Table(table.name, table.cells.iloc[rows]) for rows in (slice(1), slice(1, _ROWS_TO_COMPARE)))
    if id_column and not re.fullmatch(_NO_ID_BUT_A_UNIT, top.text(id_column).iloc[0].lower()):
        return {}
    words = {name: top.text(name).iloc[0] for name in table.cells.columns}
    # "1" is the unit of a ratio, and "0/1" or "%" are no numbers.
    if any(top.has_number(name) and word != "1" for name, word in words.items()):
        return {}
    units = {name: word for name, word in words.items() if word}
    over_numbers = (word.lower() for name, word in units.items() if word != "1" and below.has_number(name))
    is_units = any(word not in (*UNKNOWN, *TRUTH) and word[0] not in "<>" for word in over_numbers)
    is_units |= set(units.values()) == {"-"}
    return units if is_units or (id_column and "1" not in units.values()) else {}
