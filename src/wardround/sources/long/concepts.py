"""What a row of a long table can be."""

import re

from wardround.clinical.equivalents import NOREPINEPHRINE_PER_RATE, SALINE_PER_ML
from wardround.clinical.optional import CODE_STATUS, DRUGS
from wardround.clinical.units import CONVERSIONS
from wardround.sources.records import SUPPORT

IGNORED, ANTIBIOTIC, CULTURE, OUTSIDE_ICU = "ignore", "antibiotic", "culture", "saline_outside_icu"
FLUIDS = dict.fromkeys(("saline", "balanced_crystalloid", "albumin_5", OUTSIDE_ICU), 1.0) | {
    name: size for name, size in SALINE_PER_ML.items() if name != "isotonic"
}
"""mL of saline that 1 mL stands for."""
VASOACTIVES = {name: (name, 1.0) for name in NOREPINEPHRINE_PER_RATE} | {
    "norepinephrine_tartrate": ("norepinephrine", 0.5)
}
"""The drug, and how much of it a unit holds. Plain norepinephrine is the base."""
STATUSES = {
    "no_ventilation": ("breathing", SUPPORT["none"]),
    "noninvasive_ventilation": ("breathing", SUPPORT["mask"]),
    "ventilation": ("breathing", SUPPORT["invasive"]),
    **{name.replace(" ", "_"): ("code_status", level) for name, level in CODE_STATUS.items()},
}
"""Events that set a signal to a value."""
BY_TABLE = {
    "measurements": tuple(CONVERSIONS),
    "infusions": (*FLUIDS, *VASOACTIVES, *DRUGS),
    "events": (ANTIBIOTIC, CULTURE, *STATUSES),
}
LIKE_A_VASOPRESSOR = re.compile(
    "adrenalin|epinephrin|norepi|norad|levophed|arterenol|phenylephrin|synephrin|vasopressin|pressin|dopamin|angiotensin|giapreza|metaraminol",
    re.IGNORECASE,
)


def plain(name: object) -> str:
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())
