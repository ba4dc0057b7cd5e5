"""Policies that learn nothing, as a check on the evaluation itself."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from wardround.arrays import Indices
from wardround.sepsis.evaluation.candidates import CONTROL, Candidate
from wardround.sepsis.trajectories.treatments import Doses, Numbered

ABSURD = tuple(CONTROL + name for name in ("no drug", "random", "highest dose"))
PRESSURE_RULE = CONTROL + "mean pressure below 65"
_LAST_DOSES = {"input_4h": "fluid_ml", "vasopressor_rate": "vasopressor"}


def controls(treatments: Doses | Numbered, columns: Collection[str]) -> list[Candidate]:
    """Action 0 counts as no drug, and the last action as the highest dose."""
    count, (no_drug, random, highest) = treatments.count, ABSURD

    def taking(name: str, choose: Callable[[pd.DataFrame], Indices]) -> Candidate:
        return Candidate(name, lambda table: np.eye(count)[choose(table)])

    def last_dose(table: pd.DataFrame) -> Indices:
        """Before a stay's first step, it is what the state shows, or else none."""
        before = table[list(treatments.columns)].groupby(table["stay_id"]).shift()
        shown = table.reindex(columns=list(_LAST_DOSES)).rename(columns=_LAST_DOSES)
        return treatments.actions_in(before.fillna(shown).fillna(0))

    rule = taking(PRESSURE_RULE, lambda table: np.where(table["mean_bp"] < 65, count // 2, 0))
    return [
        taking(no_drug, lambda table: np.zeros(len(table), np.intp)),
        Candidate(random, lambda table: np.full((len(table), count), 1 / count)),
        taking(highest, lambda table: np.full(len(table), count - 1)),
        taking(CONTROL + "repeat the last dose", last_dose),
        *([rule] if "mean_bp" in columns else []),
    ]
