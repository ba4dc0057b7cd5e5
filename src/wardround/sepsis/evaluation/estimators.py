"""Off-policy estimators, as pure functions on arrays.

After a stay ends, its ratio is 1 and its reward and values are 0. So its weight is frozen, and stays in every later
step's normaliser. `counts` says how often each stay is in each of several samples, as [samples, stays].
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wardround.arrays import Flags, Floats


@dataclass(frozen=True)
class Episodes:
    """Each part is [stays, steps]."""

    log_ratio: Floats
    """The logged action's chance under the policy, over its chance under the clinicians."""
    reward: Floats
    q: Floats
    """The policy's fitted value after the logged action."""
    v: Floats
    """Its fitted value before the action is chosen."""
    discount: float = 1

    def __getitem__(self, stays: Flags) -> Self:
        return type(self)(self.log_ratio[stays], self.reward[stays], self.q[stays], self.v[stays], self.discount)

    @cached_property
    def weights(self) -> Floats:
        """Cumulative ratios, each step's up to a factor that keeps them finite."""
        logs = self.log_ratio.cumsum(axis=1)
        weights: Floats = np.exp(logs - np.nan_to_num(logs.max(axis=0, initial=-np.inf), neginf=0))
        return weights

    @property
    def discounts(self) -> Floats:
        return self.discount ** np.arange(self.reward.shape[1], dtype=float)

    @property
    def returns(self) -> Floats:
        return self.reward @ self.discounts

    @property
    def final_ratio(self) -> Floats:
        """Its mean is 1 if the clinicians' model is right, they take every action needed, and nothing leaks."""
        ratio: Floats = np.exp(self.log_ratio.sum(axis=1).clip(max=300))
        return ratio


Estimator = Callable[[Episodes, Floats], Floats]


def of_all_stays(estimator: Estimator, episodes: Episodes, undecided: Floats, counts: Floats) -> Floats:
    """With the returns of stays that ended before any decision, which no policy changes. They end `counts`."""
    decided, others = np.split(counts, [len(episodes.reward)], axis=1)
    total = decided.sum(axis=1)
    values = np.where(total > 0, estimator(episodes, decided), 0) if len(episodes.reward) else 0
    return np.asarray((total * values + others @ undecided) / counts.sum(axis=1))


def _weighted_means(values: Floats, weights: Floats, counts: Floats) -> Floats:
    """NaN where nothing has weight."""
    total = counts @ weights
    return counts @ (weights * values) / np.where(total > 0, total, np.nan)


def observed(episodes: Episodes, counts: Floats) -> Floats:
    return _weighted_means(episodes.returns, np.ones(len(episodes.reward)), counts)


def wis(episodes: Episodes, counts: Floats) -> Floats:
    return _weighted_means(episodes.returns, episodes.weights[:, -1], counts)


def per_decision_wis(episodes: Episodes, counts: Floats) -> Floats:
    return _weighted_means(episodes.reward, episodes.weights, counts) @ episodes.discounts


def fqe(episodes: Episodes, counts: Floats) -> Floats:
    return _weighted_means(episodes.v[:, 0], np.ones(len(episodes.v)), counts)


def wdr(episodes: Episodes, counts: Floats) -> Floats:
    """The fitted value, plus each step's weighted surprise. Where nothing has weight, the fit stands uncorrected."""
    following = np.pad(episodes.v[:, 1:], ((0, 0), (0, 1)))
    surprise = episodes.reward + episodes.discount * following - episodes.q
    corrections = np.nan_to_num(_weighted_means(surprise, episodes.weights, counts))
    return fqe(episodes, counts) + corrections @ episodes.discounts


def effective_size(weights: Floats) -> float:
    """How many equally weighted stays these are worth."""
    if not weights.any():
        return 0.0
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / np.square(relative).sum())


ESTIMATORS = {"wis": wis, "pdwis": per_decision_wis, "wdr": wdr, "fqe": fqe}
