"""A person's headers as our column names, by what they said with --column and --ignore."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from wardround.files.errors import WardroundError, listed
from wardround.files.frames import FurtherTable, OwnTable
from wardround.files.tables import NO_VALUE, UNKNOWN, Table, bare_name, plain_name

_NO_NAME = r"(unnamed:_\d+)?"
"""That of a saved index, or of a spreadsheet's margin."""


def named_headers(own: OwnTable) -> set[str]:
    """Those that the user expects the table to have."""
    theirs = own.columns.values()
    return {*theirs, *(name.partition(":")[0] for name in theirs), *own.ignore}


def find_column(name: str, columns: Collection[str]) -> str | None:
    """In any letter case, and with or without what its header has in brackets."""
    plain = plain_name(name)
    if plain in columns:
        return plain
    alike = [column for column in columns if bare_name(column) == plain]
    return alike[0] if len(alike) == 1 else None


def fitted_to(own: FurtherTable, headers: Iterable[object]) -> OwnTable:
    """A unit that was stated for the main table need not be this one's."""
    columns = [plain_name(header) for header in headers]
    renamed = {
        bare_name(ours): theirs
        for ours, theirs in own.columns.items()
        if find_column(_column_and_values(theirs, columns)[0], columns)
    }
    under_our_name = {bare_name(ours) for ours in own.columns} - set(renamed)
    ignored = [name for name in own.ignore if find_column(name, columns) and plain_name(name) not in under_our_name]
    return OwnTable(own.source, renamed, ignored)


def under_our_names(name: str, cells: pd.DataFrame, own: OwnTable) -> Table:
    headers = [str(header).strip() for header in cells.columns]
    columns = [plain_name(header) for header in headers]
    renamed = {plain_name(ours): _column_and_values(theirs, columns)[0] for ours, theirs in own.columns.items()}
    found = {given: find_column(given, columns) for given in (*own.ignore, *renamed.values())}
    if absent := sorted(plain_name(given) for given, column in found.items() if not column):
        raise WardroundError(f"{name} has no column {listed(absent)} to rename or ignore. It has: {listed(columns)}.")
    ours = {found[theirs]: our_name for our_name, theirs in renamed.items()}
    if len(ours) < len(own.columns):
        raise WardroundError(f"One column of {name} cannot stand for two. Give each of theirs once.")
    ignored = {found[given] for given in own.ignore}
    kept = [
        place for place, column in enumerate(columns) if column not in ignored and not re.fullmatch(_NO_NAME, column)
    ]
    names = [ours.get(columns[place], columns[place]) for place in kept]
    if repeated := [column for column, count in Counter(names).items() if count > 1]:
        displaced = [headers[place] for place in kept if columns[place] in set(repeated) & set(ours.values())]
        advice = f"Leave its own out, with --ignore {displaced[0]}." if displaced else "Rename or ignore one."
        raise WardroundError(f"{name} has more than one column named {listed(repeated)}. {advice}")
    cells = cells.iloc[:, kept].set_axis(names, axis=1)
    return Table(name, cells, {column: headers[place] for column, place in zip(names, kept, strict=True)})


def with_chosen_values(table: Table, own: OwnTable) -> Table:
    """`died=Status:D,X` is 1 for D or X, and otherwise 0. With `Status:D,X:A`, only A is 0, and the rest unknown."""
    for ours, theirs in own.columns.items():
        column = plain_name(ours)
        if column in table.cells and (values := _column_and_values(theirs, [plain_name(table.headers[column])])[1]):
            cells = table.cells.assign(**{column: _ones_and_zeros(table, column, *values.split(":", 1))})
            table = replace(table, cells=cells, headers={**table.headers, column: column})
    return table


def _column_and_values(theirs: str, columns: Collection[str]) -> tuple[str, str]:
    """A header may have a colon of its own."""
    if find_column(theirs, columns):
        return theirs, ""
    column, _, values = theirs.partition(":")
    return column, values


def _ones_and_zeros(table: Table, column: str, ones: str, zeros: str | None = None) -> "pd.Series[float]":
    words = table.as_written(column).str.casefold().str.removesuffix(".0")

    def is_among(values: str) -> "pd.Series[bool]":
        whole = values.strip().casefold()
        return words.isin([whole, *(value.strip() for value in whole.split(","))])

    # In a table of one patient, the value may well be absent.
    if len(words.unique()) > 1 and not is_among(ones).any():
        raise WardroundError(f"{table.name}, column '{column}' has no value {ones}. It has: {listed(words.unique())}.")
    is_zero = is_among(zeros) if zeros else ~words.isin({*NO_VALUE, *UNKNOWN} - {"none"})
    return pd.Series(np.select([is_among(ones), is_zero], [1.0, 0.0], np.nan), words.index)
