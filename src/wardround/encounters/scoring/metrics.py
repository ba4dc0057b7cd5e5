"""Scores under resamples of people."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from wardround.arrays import Floats
from wardround.encounters.scoring.calibration import slope_and_intercept
from wardround.encounters.scoring.predictions import Predictions
from wardround.learning.resampling import resamples

DRAWS, _WEIGHTS_AT_ONCE = 1000, 200_000


def areas(true: Floats, false: Floats) -> dict[str, Floats]:
    """Average precision and AUROC from [draws, scores] counts, the highest score first. NaN with only one class."""
    found, raised, positives, negatives = true.cumsum(1), false.cumsum(1), true.sum(1), false.sum(1)
    positives = np.where((positives > 0) & (negatives > 0), positives, np.nan)
    return {
        "aucpr": (true * found / (found + raised).clip(1e-9)).sum(1) / positives,
        "auroc": (false * (found - true / 2)).sum(1) / (positives * negatives),
    }


def resampled(answers: Predictions, person_of: "pd.Series[int]", people: int, seed: int) -> pd.DataFrame:
    """A row for each resample and a column for each metric, as the mean over repeats.

    Only the encounters in the index of `person_of` count.
    """
    by_repeat = []
    for repeat, means in answers.encounters[answers.encounters["place"].isin(person_of.index)].groupby("repeat"):
        ranks = answers.ranks[(answers.ranks["repeat"] == repeat) & answers.ranks["place"].isin(person_of.index)]
        levels, level = np.unique(-ranks["score"], return_inverse=True)
        cells = (person_of[ranks["place"]].to_numpy(), level)
        true, false = (
            csr_array((ranks[name].to_numpy(float), cells), (people, len(levels))) for name in ("true", "false")
        )
        person = person_of[means["place"]].to_numpy()
        sums = {name: np.bincount(person, means[name], people) for name in means.columns.drop(["place", "repeat"])}
        sizes, rows = np.bincount(person, minlength=people), []
        fits = slope_and_intercept(*ranks[["score", "true"]].to_numpy(float).T) if "brier" in means else {}
        influences = {name: np.bincount(cells[0], each, people) for name, (_, each) in fits.items()}
        for weights in resamples(people, DRAWS, max(_WEIGHTS_AT_ONCE // people, 50), seed):
            averages = {name: weights @ each / (weights @ sizes).clip(1e-9) for name, each in sums.items()}
            averages |= {name: fits[name][0] + (weights - 1) @ each for name, each in influences.items()}
            rows.append(pd.DataFrame(areas(weights @ true, weights @ false) | averages))
        by_repeat.append(pd.concat(rows, ignore_index=True))
    return pd.concat(by_repeat).groupby(level=0).mean()
