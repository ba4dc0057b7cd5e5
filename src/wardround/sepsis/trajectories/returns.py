"""The return that a policy is conditioned on: what followed in training, what is asked for afterwards."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from wardround.clinical.bands import Floats
from wardround.learning.batching import Indices
from wardround.sepsis.trajectories.table import Trajectories


def returns_to_go(trajectories: Trajectories) -> Floats:
    """+1 for survival and -1 for death, or the sum of the stay's rewards from each row on."""
    rows = trajectories.rows
    if "died" in rows:
        return np.where(rows["died"] == 1, -1.0, 1.0)
    backwards = rows.iloc[::-1]
    return backwards["reward"].fillna(0).groupby(backwards["stay_id"]).cumsum().to_numpy(dtype=float)[::-1]


class Returns(BaseModel, frozen=True):
    is_survival: bool
    asked: tuple[float, ...]
    """At each step of a stay; the last one holds from there on."""
    centre: float
    spread: float

    @classmethod
    def fit(cls, training: Trajectories, quantile: float, steps: int) -> Self:
        if "died" in training.rows:
            return cls(is_survival=True, asked=(1.0,), centre=0.0, spread=1.0)
        # By step, because less is left to earn later on, and logged rewards may not be read when recommending.
        returns, position = returns_to_go(training), np.minimum(training.stays.positions, steps - 1)
        asked = [np.quantile(returns[position == step], quantile, method="higher") for step in np.unique(position)]
        return cls(is_survival=False, asked=tuple(asked), centre=returns.mean(), spread=returns.std() or 1.0)

    def scale(self, returns: Floats) -> Floats:
        return (returns - self.centre) / self.spread

    def scaled_ask(self, positions: Indices) -> Floats:
        return self.scale(np.take(self.asked, positions, mode="clip"))
