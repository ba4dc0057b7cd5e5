"""A table's column of times, as hours."""

import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from wardround.arrays import Floats
from wardround.files.tables import Table


def readings_in_hours(table: Table, column: str) -> list[Floats]:
    """Each way in which every cell is a date: one for ISO dates, and two where day and month could be either."""
    cells = table.cells[column]
    if pd.api.types.is_datetime64_any_dtype(cells):
        readings = [pd.to_datetime(cells, utc=True)]
    else:
        text = table.text(column)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Parsing dates in")
            forms = {guess_datetime_format(text.iloc[0], dayfirst=first) for first in (False, True)}
        is_iso = text.str.match(r"\d{4}-\d\d-\d\d").all()
        readings = [
            pd.to_datetime(text, format=form, utc=True, errors="coerce")
            for form in (
                ["ISO8601"] if is_iso else sorted(each for each in forms if each and not each.startswith("%Y/%d"))
            )
        ]
    return [
        np.asarray((each - each.min()) / pd.Timedelta(hours=1), dtype=float) for each in readings if each.notna().all()
    ]
