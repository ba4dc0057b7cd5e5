"""The outcomes that a cohort can have."""

from typing import Literal

Outcome = Literal["hospital", "icu-48h", "28d", "90d"]
OUTCOME_WORDS: dict[Outcome, str] = {
    "hospital": "death in hospital",
    "icu-48h": "death in the ICU or within 48 hours of leaving it",
    "28d": "death within 28 days of the first decision",
    "90d": "death within 90 days of ICU entry",
}

READMISSION, LONG_STAY = "readmission", "long_stay"
"""The outcomes of encounters that `build` writes, beside death."""
