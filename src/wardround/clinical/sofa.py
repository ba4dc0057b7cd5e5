"""SOFA (Vincent 1996): 0 to 4 points an organ. Where several findings apply, the highest counts."""

import numpy as np

from wardround.arrays import Floats
from wardround.clinical.bands import Bands

ORGANS = ("respiration", "coagulation", "liver", "cardiovascular", "cns", "renal")

# The organ that a finding speaks for, and its points.
FINDINGS = {
    "pao2_fio2": ("respiration", Bands((300, 400), (2, 1, 0))),
    "pao2_fio2_ventilated": ("respiration", Bands((100, 200, 300, 400), (4, 3, 2, 1, 0))),
    "platelets": ("coagulation", Bands((20, 50, 100, 150), (4, 3, 2, 1, 0))),
    "bilirubin": ("liver", Bands((1.2, 2, 6, 12), (0, 1, 2, 3, 4))),
    "mean_bp": ("cardiovascular", Bands((70,), (1, 0))),
    "gcs": ("cns", Bands((6, 10, 13, 15), (4, 3, 2, 1, 0))),
    "creatinine": ("renal", Bands((1.2, 2, 3.5, 5), (0, 1, 2, 3, 4))),
    "urine_per_day": ("renal", Bands((200, 500), (4, 3, 0))),
}

# A rate above each limit, in mcg/kg/min, earns these cardiovascular points.
DRUG_POINTS = {
    "dobutamine": {0.0: 2},
    "dopamine": {0.0: 2, 5.0: 3, 15.0: 4},
    "epinephrine": {0.0: 3, 0.1: 4},
    "norepinephrine": {0.0: 3, 0.1: 4},
}


def drug_points(drug: str, rates: Floats) -> Floats:
    points: Floats = np.max([(rates > limit) * float(earned) for limit, earned in DRUG_POINTS[drug].items()], 0)
    return points
