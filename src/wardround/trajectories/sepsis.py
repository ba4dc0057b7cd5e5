"""What is particular to sepsis in a trajectory table: its two usual treatments, and a rule that clinicians know."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from wardround.arrays import Indices
from wardround.clinical.variables import BEYOND_PAPER
from wardround.trajectories.scoring import SCORE_INPUTS, SCORES


class UsualTreatment(NamedTuple):
    name: str
    label: str
    unit: str
    edges_if_never_given: tuple[float, ...]
    running: str
    """The state variable that shows the dose before a stay's first decision."""


USUAL_TREATMENTS = {
    "fluid_ml": UsualTreatment("fluid", "Fluid", "mL", (500, 1000, 2000), "input_4h"),
    "vasopressor": UsualTreatment(
        "vasopressor", "Norepinephrine equivalent", "mcg/kg/min", (0.08, 0.2, 0.45), "vasopressor_rate"
    ),
}
DOSES = tuple(USUAL_TREATMENTS)
MAP_RULE, MAP_COLUMN = "mean pressure below 65", "mean_bp"


def map_rule(table: pd.DataFrame, actions: int) -> Indices:
    """The middle action where mean arterial pressure is under 65 mmHg, and otherwise none."""
    return np.where(table[MAP_COLUMN] < 65, actions // 2, 0)


def paper_state(features: Sequence[str], acuities: Sequence[str], *, keeps_scores: bool) -> list[str]:
    """The MeDT paper's state. `keeps_scores` keeps those that cannot be worked out from the rest."""
    left_out = acuities if not keeps_scores else SCORES if set(SCORE_INPUTS) <= set(features) else ()
    names = [*features, *acuities]
    return [name for name in names if name not in (*BEYOND_PAPER, *left_out)] or names
