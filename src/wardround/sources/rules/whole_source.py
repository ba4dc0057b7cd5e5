"""What only a whole source's dispositions can show: a unit that is mislabelled, or a treatment that is not recorded."""

import pandas as pd

from wardround.files.errors import WardroundError, listed, warn
from wardround.sources.concepts import FLUIDS, OUTSIDE_ICU, STATUSES, VASOPRESSORS
from wardround.sources.records import FLUID, VASOPRESSOR, VENTILATED
from wardround.sources.rules.doses import UNREADABLE
from wardround.sources.rules.tally import KEPT, NOT_MAPPED, UNKNOWN_UNIT, WRONG_UNIT, Label

FEWEST_STAYS_TO_JUDGE = 20
LEAST_WITH_FLUIDS = 0.2
"""The share of its stays that any ICU gives some intravenous fluid."""
NO_FLUIDS, NO_INFUSIONS = "hospital charts no fluids", "hospital charts no infusions"
_FEWEST_UNUSUAL_STAYS, _MOST_UNUSUAL = 5, 0.25
_CONCEPTS = {
    FLUID: set(FLUIDS) - {OUTSIDE_ICU},
    VASOPRESSOR: VASOPRESSORS,
    VENTILATED: {name for name, (signal, _) in STATUSES.items() if signal == "breathing"},
}
_WORDS = {FLUID: "intravenous fluid", VASOPRESSOR: "vasopressor", VENTILATED: "breathing support"}
_NAME = ["source", "name", "unit"]


def in_wrong_unit(stays: pd.DataFrame, dispositions: pd.DataFrame) -> frozenset[Label]:
    """Labels that are implausible in many stays. Their other values are then no more to be trusted."""
    counts = stays.groupby(_NAME)[["stays", "unusual"]].sum()
    is_wrong = (counts["unusual"] >= _FEWEST_UNUSUAL_STAYS) & (counts["unusual"] > _MOST_UNUSUAL * counts["stays"])
    in_use = dispositions.loc[dispositions["disposition"] == KEPT, _NAME].itertuples(index=False, name=None)
    return frozenset(counts.index[is_wrong]) & frozenset(in_use)


def unrecorded(source: str, dispositions: pd.DataFrame, stays: int) -> dict[str, str]:
    """With the reason for each. Among this many stays, no row at all does not mean that nobody had it."""
    found = {}
    for name, concepts in _CONCEPTS.items() if stays >= FEWEST_STAYS_TO_JUDGE else ():
        rows = dispositions[dispositions["concept"].isin(concepts) & (dispositions["is_dose"] | (name == VENTILATED))]
        if not (rows["disposition"] == KEPT).any():
            if unreadable := _named(rows[rows["disposition"].isin(UNREADABLE)]):
                raise WardroundError(
                    f"{source} has no {_WORDS[name]} that can be read: {unreadable}. Correct those rows."
                )
            found[name] = f"it has no row of {_WORDS[name]}"
    return found


def unreadable_doses(dispositions: pd.DataFrame) -> str:
    is_dose = dispositions["is_dose"] & dispositions["concept"].isin(_CONCEPTS[FLUID] | _CONCEPTS[VASOPRESSOR])
    return _named(dispositions[is_dose & dispositions["disposition"].isin(UNREADABLE)])


def warn_of_lost_measurements(dispositions: pd.DataFrame) -> None:
    is_lost = ~dispositions["is_dose"] & dispositions["disposition"].isin([NOT_MAPPED, UNKNOWN_UNIT, WRONG_UNIT])
    if lost := _named(dispositions[is_lost]):
        warn(f"These measurements are left out: {lost}.")


def _named(dispositions: pd.DataFrame) -> str:
    counts = (
        dispositions.groupby(["name", "unit", "disposition"])["rows"].sum().sort_values(ascending=False, kind="stable")
    )
    rows = counts.reset_index().itertuples(index=False)
    return listed(
        (f"{_with_unit(name, unit)} ({count:,}: {disposition})" for name, unit, disposition, count in rows), most=6
    )


def _with_unit(name: str, unit: str) -> str:
    return name if not unit or f"({unit})" in name else f"{name} in '{unit}'"
