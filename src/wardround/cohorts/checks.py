"""What a cohort's own summary shows to be amiss in its raw files."""

import pandas as pd

from wardround.cohorts.protocol.protocol import Protocol
from wardround.cohorts.settings import CohortSettings
from wardround.files.errors import listed, warn
from wardround.sources.attrition import CONTRADICTORY
from wardround.trajectories.sepsis import DOSES, USUAL_TREATMENTS
from wardround.trajectories.splits import FEWEST_STAYS

_UNREADABLE = ("implausible value", "unknown unit")
_FEWEST_STAYS_TO_JUDGE, _LEAST_SHARE_TREATED = 20, (0.5, 0.02)
_FEWEST_ROWS, _MOST_UNREADABLE, _MOST_REPEATED = 10, 0.25, 0.01


def check_cohort(stays: pd.DataFrame, coverage: pd.DataFrame, rows: pd.DataFrame) -> None:
    if contradictory := (stays["reason"] == CONTRADICTORY).sum():
        warn(
            f"{contradictory:,} stays are left out because their times contradict each other, such as a date of death "
            "before a stay that ended alive. stays.parquet names them."
        )
    if len(never := coverage["variable"][coverage["known"] == 0]):
        warn(
            f"These variables are never known in the cohort: {listed(never, most=len(never))}. "
            "rows.csv says what became of their raw rows."
        )
    _check_rows(rows[rows["itemid"].notna() & (rows["fate"] != "not near an ICU stay")])
    if (included := stays["included"].sum()) < FEWEST_STAYS:
        warn(f"The cohort has {included} stays: too few to learn a policy from, but enough to try the commands.")


def check_doses(steps: pd.DataFrame, stays: pd.DataFrame, cut_short: int, settings: CohortSettings) -> None:
    if settings.infection == "culture" and not stays["sepsis3"].any():
        warn("No stay meets Sepsis-3. If the source has no cultures, give --infection antibiotics.")
    if cut_short:
        warn(
            f"{cut_short:,} stays have a vasopressor whose dose is unknown, such as a pump rate with no concentration. "
            "Their decisions end where it starts, and their outcomes still count. Such doses are under-represented."
        )
    given = (steps.groupby("stay_id")[list(DOSES)].max() > 0).mean()
    if steps["stay_id"].nunique() >= _FEWEST_STAYS_TO_JUDGE:
        for name in (each for each, least in zip(DOSES, _LEAST_SHARE_TREATED, strict=True) if given[each] < least):
            warn(
                f"Only {given[name]:.0%} of the stays have any {USUAL_TREATMENTS[name].name}, so the source may not "
                "record it. No row is read as none given, which makes any policy or trial about it wrong."
            )


def check_protocol(steps: pd.DataFrame, protocol: Protocol) -> None:
    if never := [name for name in protocol.drugs if not (steps[name] > 0).any()]:
        warn(f"Nobody in the cohort had an intravenous order for {listed(never)}.")


def _check_rows(rows: pd.DataFrame) -> None:
    counts = rows.assign(
        repeated=rows["rows"].where(rows["fate"] == "repeats another row", 0),
        unreadable=rows["rows"].where(rows["fate"].isin(_UNREADABLE), 0),
    )
    for source, (every, repeated) in counts.groupby("source")[["rows", "repeated"]].sum().iterrows():
        if repeated > _MOST_REPEATED * every:
            warn(f"{repeated:,} of the {every:,} rows used of {source} repeat another row, and are counted once.")
    items = counts.groupby(["itemid", "label"])[["rows", "unreadable"]].sum()
    lost = items[(items["unreadable"] >= _FEWEST_ROWS) & (items["unreadable"] > _MOST_UNREADABLE * items["rows"])]
    if len(lost):
        names = listed(f"{label} ({item:.0f})" for item, label in lost.index)
        warn(
            f"Many rows of these items are implausible or in an unknown unit, and are left out: {names}. See rows.csv."
        )
