"""Weighted importance sampling (WIS), by whole stays and by decisions."""

from wardround.arrays import Floats
from wardround.evaluation.estimators.episodes import Episodes, Estimator, weighted_means

_OMITS = "hidden confounding, and error in the propensity model"


def wis(episodes: Episodes, counts: Floats) -> Floats:
    return weighted_means(episodes.returns, episodes.weights[:, -1], counts)


def per_decision_wis(episodes: Episodes, counts: Floats) -> Floats:
    return weighted_means(episodes.reward, episodes.weights, counts) @ episodes.discounts


ESTIMATORS = [
    Estimator("wis", "WIS", wis, _OMITS, order=0),
    Estimator("pdwis", "Per-decision WIS", per_decision_wis, _OMITS, order=1),
]
