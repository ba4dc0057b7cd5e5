"""SAPS II (Le Gall 1993) for one step, and its seven organ parts as the MeDT paper groups them.

Chronic disease and type of admission are left out, and the inputs are a step's values, not the first
day's worst. So the total cannot be compared with published scores or turned into a risk of death.
"""

from collections.abc import Mapping

import numpy as np

from wardround.arrays import Floats
from wardround.clinical.bands import Bands

POINTS = {
    "heart_rate": Bands((40, 70, 120, 160), (11, 2, 0, 4, 7)),
    "systolic_bp": Bands((70, 100, 200), (13, 5, 0, 2)),
    "urine_per_day": Bands((500, 1000), (11, 4, 0)),
    "pao2_fio2": Bands((100, 200), (11, 9, 6)),
    "gcs": Bands((6, 9, 11, 14), (26, 13, 7, 5, 0)),
    "bun": Bands((28, 84), (0, 6, 10)),
    "bilirubin": Bands((4, 6), (0, 4, 9)),
    "wbc": Bands((1, 20), (12, 0, 3)),
    "temperature": Bands((39,), (0, 3)),
    "potassium": Bands((3, 5), (3, 0, 3)),
    "sodium": Bands((125, 145), (5, 0, 1)),
    "bicarbonate": Bands((15, 20), (6, 3, 0)),
    "age": Bands((40, 60, 70, 75, 80), (0, 7, 12, 15, 16, 18)),
}

# Age and bicarbonate belong to no organ, so the parts add up to less than the total.
ORGANS = {
    "cardiovascular": ("heart_rate", "systolic_bp", "urine_per_day"),
    "respiratory": ("pao2_fio2",),
    "neurological": ("gcs",),
    "renal": ("bun",),
    "hepatic": ("bilirubin",),
    "hematologic": ("wbc",),
    "other": ("temperature", "potassium", "sodium"),
}

STATE_INPUTS = ("ventilated", *(name for name in POINTS if name != "urine_per_day"))


def saps2(state: Mapping[str, Floats], urine_per_day: Floats) -> dict[str, Floats]:
    """`saps2` and an `acuity_` score per organ, from `STATE_INPUTS` in clinical units."""
    values = {**state, "urine_per_day": urine_per_day}
    points = {name: bands(values[name]) for name, bands in POINTS.items()}
    points["pao2_fio2"] = np.where(state["ventilated"] >= 0.5, points["pao2_fio2"], 0.0)
    parts = {f"acuity_{organ}": np.sum([points[name] for name in names], 0) for organ, names in ORGANS.items()}
    return {"saps2": np.sum(list(points.values()), 0), **parts}
