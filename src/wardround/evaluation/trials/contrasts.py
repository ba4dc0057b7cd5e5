"""From each stay's figures to estimates, contrasts with simultaneous intervals, and verdicts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from wardround.arrays import Flags, Floats
from wardround.evaluation.estimators.episodes import effective_size
from wardround.evaluation.inference.bootstrap import ERROR_RATE, Interval
from wardround.evaluation.scale import Scale
from wardround.evaluation.support import Lack
from wardround.evaluation.trials.feasibility import FEWEST_EFFECTIVE, detectable
from wardround.evaluation.trials.intervals import EMPTY, Figures, Intervals
from wardround.evaluation.verdicts import e_value, rounded_up, sign_of

_DRAWS, _FOR_POWER = 100_000, stats.norm.ppf(0.8)
OF_INTEREST = 0.05
"""Where there is no estimate, the difference that stays are counted for: of survival, or in standard deviations."""
_SMALLEST_OF_INTEREST = 0.01
Pair = tuple[str, str]


class Result(NamedTuple):
    """Of one strategy."""

    figures: Figures
    lack: Lack | None


class Contrasts:
    def __init__(
        self, results: Mapping[str, Result], pairs: Sequence[Pair], intervals: Intervals, scale: Scale, seed: int
    ) -> None:
        self._results, self._pairs, self._intervals, self._scale = results, pairs, intervals, scale
        sums = [intervals.influence(self._difference(*pair).by_stay) for pair in pairs if not self._lack(*pair)]
        self._error_rate = _simultaneous_rate(
            np.array([each / np.linalg.norm(each) for each in sums if each.any()]), seed
        )

    def value(self, name: str) -> Interval:
        figures, lack = self._results[name]
        if lack:
            return EMPTY
        return Interval(*np.clip(self._intervals.of(figures, ERROR_RATE), self._scale.lowest, self._scale.highest))

    def table(self) -> pd.DataFrame:
        return pd.DataFrame([self._contrast(*pair) for pair in self._pairs])

    def by_site(self, sites: Iterable[tuple[str, Flags]]) -> pd.DataFrame:
        """Each contrast within each site, where its own effective sample is enough. Nothing is corrected."""
        rows = []
        for (site, is_in), pair in product(sites, self._pairs):
            size = min(effective_size(self._results[name].figures.weights[is_in]) for name in pair)
            gap = EMPTY
            if size >= FEWEST_EFFECTIVE and not self._lack(*pair):
                gap = self._intervals.among(is_in).of(self._difference(*pair).among(is_in), ERROR_RATE)
            rows.append((site, is_in.sum(), *pair, *gap))
        return pd.DataFrame(rows, columns=["site", "stays", "strategy", "versus", "difference", "low", "high"])

    def _contrast(self, name: str, versus: str) -> dict[str, Any]:
        first, second, scale = self._results[name].figures, self._results[versus].figures, self._scale
        smallest = detectable(first.weights, second.weights, is_survival=scale.is_survival)
        difference, ratio, needed = EMPTY, EMPTY, math.nan
        if lack := self._lack(name, versus):
            needed = rounded_up(len(first.weights) * np.maximum(lack.times_the_stays, (smallest / OF_INTEREST) ** 2))
            why = lack.reason + self._what_it_would_take(OF_INTEREST if scale.is_survival else math.nan, needed)
        else:
            figures = self._difference(name, versus)
            difference = self._intervals.of(figures, self._error_rate)
            ratio = self._intervals.risk_ratio(first, second, self._error_rate) if scale.is_survival else EMPTY
            why, needed = self._reading(versus, figures, difference)
        return {
            "strategy": name,
            "versus": versus,
            **dict(zip(("difference", "low", "high"), difference, strict=True)),
            "verdict": sign_of(difference),
            "why": why,
            **dict(zip(("risk_ratio", "ratio_low", "ratio_high"), ratio, strict=True)),
            "e_value_of_estimate": e_value(max(ratio.value, 1 / ratio.value)),
            "e_value": e_value(max(ratio.low, 1 / ratio.high, 1)) if ratio is not EMPTY else math.nan,
            "detectable": smallest,
            "stays_needed": needed,
        }

    def _reading(self, versus: str, figures: Figures, difference: Interval) -> tuple[str, float]:
        """In words, and the stays that would settle it if these do not."""
        if not figures.by_stay.any():
            return "The two give the same dose at every logged decision, so there is nothing to compare.", math.nan
        scale, stays = self._scale, len(figures.by_stay)
        why = f"Against {versus}, {scale.change(difference)}."
        if figures.bias:
            why += " The placebo check fails, so each end has been moved out by the imbalance that it found."
        if sign_of(difference) != "cannot tell":
            return why, math.nan
        size = max(abs(difference.value), _SMALLEST_OF_INTEREST * (scale.highest - scale.lowest))
        half, z = difference.high - difference.value, stats.norm.isf(self._error_rate / 2)
        needed = rounded_up(stays * (half * (1 + _FOR_POWER / z) / size) ** 2)
        needed = needed if needed > stays else math.nan
        return f"{why} That range includes no change.{self._what_it_would_take(size, needed)}", needed

    def _what_it_would_take(self, size: float, needed: float) -> str:
        if not math.isfinite(needed):
            return " No number of such stays would support an estimate." if math.isinf(needed) else ""
        change = "a small difference" if math.isnan(size) else f"a difference of {self._scale.gain(size)[1:]}"
        return f" To show {change}{' points' * self._scale.is_survival} would take about {needed:,.0f} stays."

    def _lack(self, name: str, versus: str) -> Lack | None:
        return self._results[name].lack or self._results[versus].lack

    def _difference(self, name: str, versus: str) -> Figures:
        return self._results[name].figures.less(self._results[versus].figures)


def _simultaneous_rate(influences: Floats, seed: int) -> float:
    """Each contrast's error rate, such that all the intervals hold at once. It uses how they are correlated."""
    if len(influences) < 2:
        return ERROR_RATE
    correlations = influences @ influences.T
    draws = np.random.default_rng(seed).multivariate_normal(np.zeros(len(influences)), correlations, _DRAWS)
    return float(2 * stats.norm.sf(np.quantile(np.abs(draws).max(axis=1), 1 - ERROR_RATE)))
