"""Antibiotics, cultures, and changes of breathing support or code status."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from wardround.sources.concepts import ANTIBIOTIC, CULTURE, STATUSES
from wardround.sources.records import DAY, LAST_MINUTE
from wardround.sources.rows import LongTable
from wardround.sources.rules.measurements import places_of
from wardround.sources.rules.tally import KEPT, NO_TIME, Tally


class Events(NamedTuple):
    antibiotics: pd.DataFrame
    cultures: pd.DataFrame
    statuses: pd.DataFrame
    """As measurements."""


def event_records(table: LongTable, stays: pd.DataFrame, signals: "pd.Index[str]", tally: Tally) -> Events:
    table = usable_events(table, tally)
    stay, time = table.rows["stay"].to_numpy(), table.rows["time"].to_numpy()
    latest = time + (DAY - 1) * table.rows["time_is_date"].to_numpy()
    left = stays["left"] + DAY * stays["left_is_date"]
    in_stay = (latest >= stays["entered"].to_numpy()[stay]) & (time < left.to_numpy()[stay])
    is_antibiotic = table.has_concept([ANTIBIOTIC])
    tally.count(table, {"does not start in an ICU stay": is_antibiotic & ~in_stay, KEPT: True})
    events = table.rows[["stay", "time"]].assign(date_only=table.rows["time_is_date"])
    antibiotics = events[is_antibiotic & in_stay].drop_duplicates()
    cultures = events[table.has_concept([CULTURE])].drop_duplicates()
    return Events(antibiotics, cultures, status_records(table, signals))


def usable_events(table: LongTable, tally: Tally) -> LongTable:
    return tally.without(table, tally.unusable(table, "time", "time_is_date") | {NO_TIME: table.rows["time"].isna()})


def status_records(table: LongTable, signals: "pd.Index[str]") -> pd.DataFrame:
    changes = table.only(table.has_concept(STATUSES))
    settings = [STATUSES.get(concept, ("", np.nan)) for concept in table.labels["concept"]]
    known = changes.rows["time"] + LAST_MINUTE * changes.rows["time_is_date"]
    return changes.rows[["stay"]].assign(
        signal=changes.each_row(places_of([signal for signal, _ in settings], signals)),
        time=known,
        known=known,
        value=changes.each_row(np.array([level for _, level in settings], float)),
        plausible=True,
        same_admission=True,
    )
