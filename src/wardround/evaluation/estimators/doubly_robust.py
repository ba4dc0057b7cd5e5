"""Fitted Q evaluation (FQE), and the weighted doubly robust estimator (WDR) that corrects it."""

import numpy as np

from wardround.arrays import Floats
from wardround.evaluation.estimators.episodes import Episodes, Estimator, weighted_means


def fqe(episodes: Episodes, counts: Floats) -> Floats:
    return weighted_means(episodes.v[:, 0], np.ones(len(episodes.v)), counts)


def wdr(episodes: Episodes, counts: Floats) -> Floats:
    """FQE, plus each step's weighted TD residual. Where nothing has weight, FQE stands uncorrected."""
    next_v = np.pad(episodes.v[:, 1:], ((0, 0), (0, 1)))
    td_residual = episodes.reward + episodes.discount * next_v - episodes.q
    corrections = np.nan_to_num(weighted_means(td_residual, episodes.weights, counts))
    return fqe(episodes, counts) + corrections @ episodes.discounts


ESTIMATORS = [
    Estimator("wdr", "WDR", wdr, "hidden confounding, and error that the propensity and outcome models share", order=2),
    Estimator(
        "fqe",
        "FQE",
        fqe,
        "hidden confounding, and all error in the outcome model, so it is far too narrow, and is not shown in reports",
        is_weighted=False,
        order=3,
    ),
]
