"""From each stay's figures to estimates, contrasts with simultaneous intervals, and verdicts."""

import math
from collections.abc import Iterable, Mapping
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from wardround.arrays import Flags, Floats, Indices
from wardround.evaluation.estimators.episodes import effective_size
from wardround.evaluation.inference.bootstrap import ERROR_RATE, Interval
from wardround.evaluation.scale import Scale
from wardround.evaluation.support import Lack
from wardround.evaluation.trials.feasibility import FEWEST_EFFECTIVE, detectable
from wardround.evaluation.verdicts import e_value, rounded_up, sign_of
from wardround.trajectories.treatments import USUAL_CARE

_DRAWS, _FOR_POWER = 100_000, stats.norm.ppf(0.8)
WIDENING = 1.2
"""The influence function leaves out the models' own error, and that each fold shapes the others' fits."""
_ALL = slice(None)
OF_INTEREST = 0.05
"""Where there is no estimate, the difference that stays are counted for: of survival, or in standard deviations."""
_SMALLEST_OF_INTEREST, _EMPTY = 0.01, Interval(math.nan, math.nan, math.nan)


class Result(NamedTuple):
    """Of one strategy."""

    by_stay: Floats
    weights: Floats
    lack: Lack | None


class Contrasts:
    def __init__(self, results: Mapping[str, Result], person: Indices, scale: Scale, seed: int) -> None:
        self._results, self._person, self._scale = results, person, scale
        strategies = [name for name in results if name != USUAL_CARE]
        self._pairs = [*((name, USUAL_CARE) for name in strategies), *combinations(strategies, 2)]
        sums = [self._by_person(self._difference(*pair)) for pair in self._pairs if not self._lack(*pair)]
        self._error_rate = _simultaneous_rate(
            np.array([each / np.linalg.norm(each) for each in sums if each.any()]), seed
        )

    def value(self, name: str) -> Interval:
        if (result := self._results[name]).lack:
            return _EMPTY
        return Interval(*np.clip(self.interval(result.by_stay, ERROR_RATE), self._scale.lowest, self._scale.highest))

    def table(self) -> pd.DataFrame:
        return pd.DataFrame([self._contrast(*pair) for pair in self._pairs])

    def by_site(self, sites: Iterable[tuple[str, Flags]]) -> pd.DataFrame:
        """Each contrast within each site, where its own effective sample is enough. Nothing is corrected."""
        rows = []
        for (site, is_in), pair in product(sites, self._pairs):
            is_thin = min(effective_size(self._results[name].weights[is_in]) for name in pair) < FEWEST_EFFECTIVE
            gap = _EMPTY if is_thin or self._lack(*pair) else self.interval(self._difference(*pair), ERROR_RATE, is_in)
            rows.append((site, is_in.sum(), *pair, *gap))
        return pd.DataFrame(rows, columns=["site", "stays", "strategy", "versus", "difference", "low", "high"])

    def interval(self, by_stay: Floats, error_rate: float, is_in: Flags | slice = _ALL) -> Interval:
        """Clustered by person. Student's t has fewer degrees of freedom where a few make most of the variance."""
        by_stay = by_stay[is_in]
        squares = np.square(np.bincount(pd.factorize(self._person[is_in])[0], by_stay - by_stay.mean()))
        freedom = min(2 * squares.sum() ** 2 / (squares.var() * len(squares) or math.inf) or math.inf, len(squares))
        half = stats.t.isf(error_rate / 2, freedom) * WIDENING * math.sqrt(squares.sum()) / len(by_stay)
        return Interval(mean := float(by_stay.mean()), mean - half, mean + half)

    def _contrast(self, name: str, versus: str) -> dict[str, Any]:
        first, second, scale, stays = self._results[name], self._results[versus], self._scale, len(self._person)
        smallest = detectable(first.weights, second.weights, is_survival=scale.is_survival)
        difference, ratio, strength, needed = _EMPTY, _EMPTY, math.nan, math.nan
        if lack := self._lack(name, versus):
            needed = rounded_up(stays * np.maximum(lack.times_the_stays, (smallest / OF_INTEREST) ** 2))
            why = lack.reason + self._what_it_would_take(OF_INTEREST if scale.is_survival else math.nan, needed)
        else:
            difference = self.interval(self._difference(name, versus), self._error_rate)
            ratio = self._risk_ratio(first.by_stay, second.by_stay) if scale.is_survival else _EMPTY
            why = f"Against {versus}, {scale.change(difference)}."
            if not self._difference(name, versus).any():
                why = "The two give the same dose at every logged decision, so there is nothing to compare."
            elif sign_of(difference) == "cannot tell":
                size = max(abs(difference.value), _SMALLEST_OF_INTEREST * (scale.highest - scale.lowest))
                half, z = difference.high - difference.value, stats.norm.isf(self._error_rate / 2)
                needed = rounded_up(stays * (half * (1 + _FOR_POWER / z) / size) ** 2)
                needed = needed if needed > stays else math.nan
                why += f" That range includes no change.{self._what_it_would_take(size, needed)}"
            if not math.isnan(ratio.value):
                strength = e_value(max(ratio.low, 1 / ratio.high, 1))
        return {
            "strategy": name,
            "versus": versus,
            **dict(zip(("difference", "low", "high"), difference, strict=True)),
            "verdict": sign_of(difference),
            "why": why,
            **dict(zip(("risk_ratio", "ratio_low", "ratio_high"), ratio, strict=True)),
            "e_value_of_estimate": e_value(max(ratio.value, 1 / ratio.value)),
            "e_value": strength,
            "detectable": smallest,
            "stays_needed": needed,
        }

    def _what_it_would_take(self, size: float, needed: float) -> str:
        if not math.isfinite(needed):
            return " No number of such stays would support an estimate." if math.isinf(needed) else ""
        change = "a small difference" if math.isnan(size) else f"a difference of {self._scale.gain(size)[1:]}"
        return f" To show {change}{' points' * self._scale.is_survival} would take about {needed:,.0f} stays."

    def _risk_ratio(self, first: Floats, second: Floats) -> Interval:
        """Of death, by the delta method on its logarithm."""
        if min(risks := (1 - first.mean(), 1 - second.mean())) <= 0:
            return _EMPTY
        around_zero = self.interval((1 - first) / risks[0] - (1 - second) / risks[1], self._error_rate)
        return Interval(*(risks[0] / risks[1] * np.exp(np.clip(around_zero, -20, 20))))

    def _lack(self, name: str, versus: str) -> Lack | None:
        return self._results[name].lack or self._results[versus].lack

    def _difference(self, name: str, versus: str) -> Floats:
        return (self._results[name].by_stay - self._results[versus].by_stay).round(12)

    def _by_person(self, by_stay: Floats) -> Floats:
        return np.asarray(np.bincount(self._person, by_stay - by_stay.mean()), dtype=float)


def _simultaneous_rate(influences: Floats, seed: int) -> float:
    """Each contrast's error rate, such that all the intervals hold at once. It uses how they are correlated."""
    if len(influences) < 2:
        return ERROR_RATE
    correlations = influences @ influences.T
    draws = np.random.default_rng(seed).multivariate_normal(np.zeros(len(influences)), correlations, _DRAWS)
    return float(2 * stats.norm.sf(np.quantile(np.abs(draws).max(axis=1), 1 - ERROR_RATE)))
