"""Units that a table states in a header, in a row under it, or beside a value."""

import re
from dataclasses import replace

import pandas as pd

from wardround.files.tables import Table, bare_name

_TIMES = ("hours", "stay_hours", "cut_off_hours")
_IN_AN_HOUR = {
    "ms|milliseconds?": 3_600_000,
    "s|secs?|seconds?": 3600,
    "mins?|minutes?": 60,
    "d|days?": 1 / 24,
    "wks?|weeks?": 1 / 168,
}
_UNIT = r"(?:[^\W\d]+ ?)?/ ?[^\W\d][^\s)\]]*|%|° ?[CF]|mm ?Hg|kPa|kg|bpm|sec|years"
_NUMBER_AND_UNIT = rf"^([<>]?=? ?[-+]?[\d.,]*\d) ?({_UNIT})$"


def with_stated_units(table: Table) -> Table:
    """Its times in hours, and each result's unit in the column unit."""
    names = {column: bare_name(column) for column in table.cells.columns}
    names = {
        column: name for column, name in names.items() if name in (*_TIMES, "value", "died") and name not in table.cells
    }
    if len(set(names.values())) == len(names):
        table = replace(
            table,
            cells=table.cells.rename(columns=names),
            headers={names.get(column, column): header for column, header in table.headers.items()},
            units={names.get(column, column): unit for column, unit in table.units.items()},
        )
    for column in table.cells.columns.intersection(list(_TIMES)):
        for words, count in _IN_AN_HOUR.items():
            if re.fullmatch(words, _unit_of(table, column).lower()):
                table = replace(table, cells=table.cells.assign(**{column: table.numbers(column) / count}))
    return _with_units_of_results(table) if "value" in table.cells else table


def _unit_of(table: Table, column: str) -> str:
    brackets = re.search(r"[(\[](.*)[)\]]$", table.headers.get(column, ""))
    return (table.units.get(column) or (brackets[1] if brackets else "")).strip("()[] ")


def _with_units_of_results(table: Table) -> Table:
    """A value such as '1.2 mg/dL' is a number and a unit, and no result in words."""
    if re.fullmatch(_UNIT, unit := _unit_of(table, "value"), re.IGNORECASE):
        table = replace(table, cells=table.cells.assign(unit=_own_units(table).replace("", unit)))
    if pd.api.types.is_numeric_dtype(table.cells["value"]):
        return table
    distinct, place = table.distinct(["value"])
    parts = distinct.text("value").str.extract(_NUMBER_AND_UNIT, flags=re.IGNORECASE)
    if parts[0].isna().all():
        return table
    numbers, units = (parts[part].iloc[place].set_axis(table.cells.index) for part in parts)
    cells = table.cells.assign(value=numbers.fillna(table.text("value")), unit=units.fillna(_own_units(table)))
    return replace(table, cells=cells)


def _own_units(table: Table) -> "pd.Series[str]":
    return table.text("unit") if "unit" in table.cells else pd.Series("", table.cells.index, dtype="str")
