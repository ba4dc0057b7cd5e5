"""Whether a patient died, by each definition of the outcome."""

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.clinical.outcomes import Outcome
from wardround.cohorts.timeline import Timeline, floats
from wardround.sources.records import DAY, HOUR


def died(timeline: Timeline, outcome: Outcome, first_decision: Floats) -> Floats:
    """For every stay: 1, 0, or NaN where that needs a time of death and none is known."""
    stays = timeline.stays
    entered, left, death = (floats(stays[name]) for name in ("entered", "left", "death_time"))
    if outcome == "hospital":
        return floats(stays["died_in_hospital"])
    until = {"icu-48h": left + 48 * HOUR, "28d": first_decision + 28 * DAY, "90d": entered + 90 * DAY}[outcome]
    # A death in hospital with no time came no sooner than the end of that admission's, or a later one's, ICU stay.
    exits = pd.Series(timeline.clock(left))
    last_exit = exits.where(stays["died_in_hospital"] == 1).groupby(stays["patient_id"]).transform("max")
    earliest = left + floats((last_exit - exits).dt.total_seconds())
    could_have = np.isnan(death) & (earliest <= until)
    # Nearly all such deaths fall within four weeks, but many come later than two days after the ICU.
    return np.where(could_have, np.nan if outcome == "icu-48h" else 1, death <= until)
