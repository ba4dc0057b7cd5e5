"""The sequentially doubly robust (SDR) estimator for modified treatment policies (Díaz and others, 2021)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wardround.arrays import Floats, Indices

Regression = Callable[[Floats], tuple[Floats, Floats]]
"""From a pseudo-outcome for each of a step's stays: its predictions under the logged and the assigned treatment."""


class Step(NamedTuple):
    stays: Indices
    """Those that had this decision. One that had ended keeps its outcome under every strategy."""
    ratio: Floats
    """How much likelier the logged treatment is under the strategy than under usual care."""
    regression: Regression


def sdr(outcome: Floats, steps: Sequence[Step]) -> Floats:
    """A figure for each stay, whose mean is the strategy's value if each step's ratio or regression is right."""
    z = outcome.astype(float)
    for stays, ratio, regression in reversed(steps):
        logged, assigned = regression(z[stays])
        z[stays] = assigned + np.where(ratio > 0, ratio * (z[stays] - logged), 0)
    return z


def weights(count: int, steps: Sequence[tuple[Indices, Floats]]) -> Floats:
    """[steps + 1, stays]: the product of each stay's ratios before each step, and after the last."""
    ratios = np.ones((len(steps) + 1, count))
    for place, (stays, ratio) in enumerate(steps, start=1):
        ratios[place, stays] = ratio
    return ratios.cumprod(axis=0)


def weighted_mean(values: Floats, weight: Floats) -> float:
    """With the final weights and the outcome, it is the normalised inverse probability weighted estimate."""
    return float(np.average(values[weight > 0], weights=weight[weight > 0])) if weight.any() else np.nan
