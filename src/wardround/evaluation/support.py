"""When the logs support an estimate. The limits are fixed in advance, and no setting changes them."""

import math
from typing import NamedTuple

FEWEST_EFFECTIVE, FEWEST_EFFECTIVE_DEATHS = 100, 20
FEWEST_TO_PROJECT = 5
"""From a smaller effective sample, nothing can be said of how many stays it would take."""
RARE = 0.01
MOST_UNSUPPORTED, MEAN_WEIGHT = 0.02, (0.5, 2)
"""For weights that multiply over the whole stay."""
MOST_RARE, MEAN_RATIO, MOST_SHIFT = 0.05, (0.75, 1.33), 3
"""For DRL."""
FAR = 100
"""A larger shift is not worth a figure."""


class Support(NamedTuple):
    """For WIS and WDR."""

    ess: float
    ess_deaths: float
    largest_weight: float
    """One stay's share of all the weight."""
    mean_weight: float
    unsupported: float
    """Positivity violations: the probability that the policy adds to actions whose propensity is under `RARE`."""

    @property
    def is_ample(self) -> bool:
        is_large = self.ess >= FEWEST_EFFECTIVE and self.ess_deaths >= FEWEST_EFFECTIVE_DEATHS
        return (
            is_large and self.unsupported <= MOST_UNSUPPORTED and MEAN_WEIGHT[0] <= self.mean_weight <= MEAN_WEIGHT[1]
        )


class Lack(NamedTuple):
    reason: str
    times_the_stays: float
    """About how much larger the logs must be. Infinite where no size would do, and NaN where it is unknown."""


class Overlap(NamedTuple):
    """For DRL."""

    drl_ess: float
    """In stays, each weighted by the mean of its decisions' ratios."""
    drl_ess_deaths: float
    unsupported: float
    mean_ratio: float
    shift: float
    """The mean squared distance of the state ratio from 1: a chi-squared divergence from the logged states."""
    windows_agree: bool

    @property
    def shortfall(self) -> float:
        """How many times too small the effective sample is."""
        return max(FEWEST_EFFECTIVE / max(self.drl_ess, 1), FEWEST_EFFECTIVE_DEATHS / max(self.drl_ess_deaths, 1))

    def lack(self, deaths: str) -> Lack | None:
        if self.shortfall > 1:
            reason = (
                f"Too few stays bear on it: an effective sample of {int(self.drl_ess)}, and {int(self.drl_ess_deaths)} "
                f"among {deaths}, where a verdict needs {FEWEST_EFFECTIVE} and {FEWEST_EFFECTIVE_DEATHS}."
            )
            return Lack(reason, self.shortfall if self.drl_ess >= FEWEST_TO_PROJECT else math.nan)
        if self.unsupported > MOST_RARE:
            reason = (
                f"{self.unsupported:.0%} of its choices violate positivity: the clinicians almost never make them for "
                f"such patients, where a verdict allows {MOST_RARE:.0%}."
            )
            return Lack(reason, math.inf)
        if not self.shift <= MOST_SHIFT:
            reason = (
                "It leads to states or cumulative doses that the logs seldom hold: a shift of "
                f"{f'{self.shift:.1f}' if self.shift < FAR else f'over {FAR}'}, where a verdict allows {MOST_SHIFT}."
            )
            return Lack(reason, math.inf)
        if not MEAN_RATIO[0] <= self.mean_ratio <= MEAN_RATIO[1]:
            reason = (
                f"Its ratios average {self.mean_ratio:.2f} instead of 1. It violates positivity or has seen the "
                "future, or the propensity model is wrong."
            )
            return Lack(reason, math.nan)
        if not self.windows_agree:
            reason = (
                "Weights over two or three steps give another answer, so earlier doses matter in a way not modelled."
            )
            return Lack(reason, math.nan)
        return None
