"""Helpers for the readers that make long tables."""

from collections.abc import Iterable

import pandas as pd

from wardround.sources.long.converting import COLUMNS
from wardround.sources.records import HOUR

_LONGEST_RUN, _USUAL_RUN = 4 * HOUR, HOUR


def joined(table: str, parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Only the table's own columns."""
    names, empty = [*COLUMNS[table], *(["known"] if table != "events" else [])], pd.DataFrame([COLUMNS[table]])[:0]
    rows = pd.concat([each.filter(names) for each in parts if len(each)] or [empty], ignore_index=True)
    if table == "events":
        return rows
    rows = rows.reindex(columns=names)
    return rows.assign(unit=rows["unit"].fillna(""))


def charted_volumes(rows: pd.DataFrame) -> pd.DataFrame:
    """As infusions. A volume is charted once it is in: it ran since the last of its name, or else for an hour."""
    moments = rows[["stay_id", "name", "time"]].drop_duplicates().sort_values("time")
    gap = moments.groupby(["stay_id", "name"])["time"].diff()
    rows = rows.merge(moments.assign(start=moments["time"] - gap.where(gap <= _LONGEST_RUN, _USUAL_RUN)))
    return rows.assign(stop=rows["time"], known=rows["time"], unit="mL")
