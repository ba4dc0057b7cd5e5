"""Intervals for the mean of each stay's figure, and for the ratio of two risks."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import optimize, stats

from wardround.arrays import Flags, Floats, Indices
from wardround.evaluation.inference.bootstrap import Interval

WIDENING = 1.2
"""The influence function leaves out the models' own error, and that each fold shapes the others' fits."""
EMPTY = Interval(math.nan, math.nan, math.nan)
_FARTHEST_RATIO = 1000


class Figures(NamedTuple):
    """An estimate, as the mean of a figure for each stay."""

    by_stay: Floats
    weights: Floats
    """How much each stay's outcome counts. They average 1."""
    bias: float = 0
    """What is allowed for, where the weights are known to leave some."""

    def less(self, other: Self, times: float = 1) -> Self:
        by_stay = (self.by_stay - times * other.by_stay).round(12)
        return type(self)(by_stay, self.weights - times * other.weights, self.bias + times * other.bias)

    def among(self, is_in: Flags) -> Self:
        return type(self)(self.by_stay[is_in], self.weights[is_in], self.bias)


@dataclass(frozen=True)
class Intervals:
    person: Indices
    variance: Floats
    """Of each stay's outcome, given its prognosis at time zero."""

    def among(self, is_in: Flags) -> Self:
        return type(self)(pd.factorize(self.person[is_in])[0], self.variance[is_in])

    def influence(self, by_stay: Floats) -> Floats:
        """By person."""
        return np.asarray(np.bincount(self.person, by_stay - by_stay.mean()), dtype=float)

    def wald(self, by_stay: Floats, error_rate: float) -> Interval:
        """Student's t has fewer degrees of freedom where a few people make most of the variance."""
        squares = np.square(self.influence(by_stay))
        freedom = min(2 * squares.sum() ** 2 / (squares.var() * len(squares) or math.inf) or math.inf, len(squares))
        half = stats.t.isf(error_rate / 2, freedom) * WIDENING * math.sqrt(squares.sum()) / len(by_stay)
        return Interval(mean := float(by_stay.mean()), mean - half, mean + half)

    def of(self, figures: Figures, error_rate: float) -> Interval:
        """Wald's, or the score test's if that is wider.

        Followers who happen to have no deaths show no variance, so Wald's is then far too narrow. The score test
        takes the variance that their outcomes would have if the strategy did nothing.
        """
        mean, _, high = self.wald(figures.by_stay, error_rate)
        if_useless = math.sqrt(np.square(figures.weights) @ self.variance) / len(self.variance)
        half = max(high - mean, stats.norm.isf(error_rate / 2) * if_useless) + figures.bias
        return Interval(mean, mean - half, mean + half)

    def risk_ratio(self, first: Figures, second: Figures, error_rate: float) -> Interval:
        """Of death, from survivals. By Fieller's method: the ratios r at which first - r * second could be zero.

        At a ratio of 1 that is the difference's own test, so the two intervals always agree.
        """
        first, second = (figures._replace(by_stay=1 - figures.by_stay) for figures in (first, second))
        if min(first.by_stay.mean(), second.by_stay.mean()) <= 0:
            return EMPTY
        estimate = float(first.by_stay.mean() / second.by_stay.mean())

        def beyond(ratio: float) -> float:
            gap = self.of(first.less(second, ratio), error_rate)
            return max(gap.low, -gap.high)

        def end(farthest: float, if_none: float) -> float:
            start = estimate
            stops = [1, farthest] if min(estimate, farthest) < 1 < max(estimate, farthest) else [farthest]
            for stop in stops:
                if beyond(stop) > 0:
                    return float(optimize.brentq(beyond, start, stop)) if beyond(start) < 0 else start
                start = stop
            return if_none

        return Interval(estimate, end(0, 0), end(_FARTHEST_RATIO * max(estimate, 1), math.inf))
