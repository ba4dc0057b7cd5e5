"""Which stays enter the cohort, when their trajectories start and end, and their outcome."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wardround.arrays import Floats, Indices
from wardround.clinical.outcomes import Outcome
from wardround.cohorts.sepsis3 import sepsis3
from wardround.cohorts.settings import CohortSettings
from wardround.cohorts.timeline import Timeline, floats
from wardround.sources.attrition import CONTRADICTORY
from wardround.sources.records import DAY, HOUR, MINUTE

INCLUDED, NO_VITAL_SIGNS, UNKNOWN_DOSE = "included", "no vital signs", "a vasopressor of unknown dose"
CUT_SHORT, _BY_THE_READER = "unknown dose", ""
# In the order in which they are applied.
EXCLUSIONS = (
    "incomplete stay record",
    CONTRADICTORY,
    "under 18",
    "excluded by the user",
    "not the first ICU stay",
    _BY_THE_READER,
    "no suspected infection",
    NO_VITAL_SIGNS,
    "SOFA under 2",
    "left the ICU before sepsis was known",
    "no heart rate and pressure",
    UNKNOWN_DOSE,
)


def select(timeline: Timeline, settings: CohortSettings) -> pd.DataFrame:
    """For every stay: its `reason`, `died_in_icu`, and the moments `suspicion`, `start` and `end`."""
    stays, sepsis = timeline.stays, sepsis3(timeline, needs_culture=settings.infection != "antibiotics")
    entered, left, death = (floats(stays[name]) for name in ("entered", "left", "death_time"))
    suspicion = floats(sepsis["suspicion"])
    died_in_icu = (floats(stays["died_in_hospital"]) == 1) & (death <= left)
    end = np.where(died_in_icu, death, left)

    # A state holds what came strictly before it, so a decision is a minute after what it waits for.
    onset = floats(sepsis["known"]) + MINUTE
    earliest = np.maximum(entered, onset if settings.window == "onset" else suspicion - 24 * HOUR)
    start = np.maximum(earliest, _vitals_charted(timeline, earliest - 4 * HOUR, end) + MINUTE)

    own_reason, known_until = (
        np.asarray(stays.get("excluded", [""] * len(stays)), dtype=str),
        floats(stays["doses_known_until"]),
    )
    entry = pd.Series(timeline.clock(entered))
    is_later_stay = entry.groupby(stays["patient_id"]).rank(method="first") > 1
    excluded = (
        stays[["entered", "left", "age", "died_in_hospital"]].isna().any(axis=1),
        stays["has_contradiction"],
        stays["age"] < 18,
        stays["stay_id"].astype(str).isin(map(str, settings.exclude_stays)),
        is_later_stay & settings.first_stay_only,
        own_reason != "",
        ~sepsis["suspected"],
        ~stays["stay_id"].isin(timeline.rows("heart_rate")["stay_id"]),
        np.isnan(suspicion),
        earliest >= end,
        ~(start < end),
        known_until < start,
    )
    reason = np.select([np.asarray(mask) for mask in excluded], EXCLUSIONS, INCLUDED)
    return pd.DataFrame(
        {
            "reason": np.where(reason == _BY_THE_READER, own_reason, reason),
            "died_in_icu": died_in_icu,
            "suspicion": suspicion,
            "onset": onset,
            "start": start,
            "end": np.fmin(end, known_until + 1),
            "has_unknown_dose": known_until < end,
        }
    )


def rules_applied(reasons: "pd.Series[str]", later: Sequence[str]) -> list[str]:
    """In order. Those that few sources need are listed only if they removed a stay."""
    own, place = sorted(set(reasons) - {*EXCLUSIONS, *later, INCLUDED}), EXCLUSIONS.index(_BY_THE_READER)
    unused = {CONTRADICTORY, NO_VITAL_SIGNS, UNKNOWN_DOSE} - set(reasons)
    return [rule for rule in (*EXCLUSIONS[:place], *own, *EXCLUSIONS[place + 1 :], *later) if rule not in unused]


def _vitals_charted(timeline: Timeline, since: Floats, until: Floats) -> Floats:
    heart_rate, systolic, mean = (
        timeline.known(name).first_time(since, until) for name in ("heart_rate", "systolic_bp", "mean_bp")
    )
    return np.maximum(heart_rate, np.fmin(systolic, mean))


def died(stays: pd.DataFrame, outcome: Outcome, first_decision: Floats) -> Indices:
    if outcome == "hospital":
        return np.asarray(stays["died_in_hospital"] == 1, dtype=int)
    until = {"icu-48h": stays["left"] + 48 * HOUR, "28d": first_decision + 28 * DAY, "90d": stays["entered"] + 90 * DAY}
    return np.asarray(floats(stays["death_time"]) <= np.asarray(until[outcome], dtype=float), dtype=int)
