"""Which stays enter the cohort, when their trajectories start and end, and their outcome."""

import numpy as np
import pandas as pd

from wardround.arrays import Floats, Indices
from wardround.clinical.outcomes import Outcome
from wardround.cohorts.sepsis3 import sepsis3
from wardround.cohorts.settings import CohortSettings
from wardround.cohorts.timeline import Timeline, floats
from wardround.sources.attrition import CONTRADICTORY
from wardround.sources.records import DAY, HOUR, MINUTE

INCLUDED = "included"
# In the order in which they are applied.
EXCLUSIONS = (
    "incomplete stay record",
    CONTRADICTORY,
    "under 18",
    "excluded by the user",
    "not the first ICU stay",
    "no suspected infection",
    "SOFA under 2",
    "left the ICU before sepsis was known",
    "no heart rate and pressure",
)


def select(timeline: Timeline, settings: CohortSettings) -> pd.DataFrame:
    """For every stay: its `reason`, `died_in_icu`, and the moments `suspicion`, `start` and `end`."""
    stays, sepsis = timeline.stays, sepsis3(timeline)
    entered, left, death = (floats(stays[name]) for name in ("entered", "left", "death_time"))
    suspicion = floats(sepsis["suspicion"])
    died_in_icu = (floats(stays["died_in_hospital"]) == 1) & (death <= left)
    end = np.where(died_in_icu, death, left)

    # A state holds what came strictly before it, so a decision is a minute after what it waits for.
    onset = floats(sepsis["known"]) + MINUTE
    earliest = np.maximum(entered, onset if settings.window == "onset" else suspicion - 24 * HOUR)
    start = np.maximum(earliest, _vitals_charted(timeline, earliest - 4 * HOUR, end) + MINUTE)

    entry = pd.Series(timeline.clock(entered))
    is_later_stay = entry.groupby(stays["patient_id"]).rank(method="first") > 1
    excluded = (
        stays[["entered", "left", "age", "died_in_hospital"]].isna().any(axis=1),
        stays["has_contradiction"],
        stays["age"] < 18,
        stays["stay_id"].isin(settings.exclude_stays),
        is_later_stay & settings.first_stay_only,
        ~sepsis["suspected"],
        np.isnan(suspicion),
        earliest >= end,
        ~(start < end),
    )
    return pd.DataFrame(
        {
            "reason": np.select([np.asarray(mask) for mask in excluded], EXCLUSIONS, INCLUDED),
            "died_in_icu": died_in_icu,
            "suspicion": suspicion,
            "onset": onset,
            "start": start,
            "end": end,
        }
    )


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
