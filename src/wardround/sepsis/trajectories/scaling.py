"""Columns between clinical units and the scale of a network, as fitted on training patients."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from wardround.arrays import Floats
from wardround.sepsis.trajectories.table import Trajectories

_FARTHEST = 8.0
_SKEWED = 1.5


class Column(BaseModel, frozen=True):
    name: str
    median: float
    low: float
    high: float
    knee: float | None
    """Beyond this, a column with a long tail is squeezed like a logarithm."""
    centre: float
    spread: float
    is_ever_unknown: bool
    is_binary: bool
    is_fixed: bool
    """Whether it never changes within a stay."""

    @classmethod
    def fit(cls, training: Trajectories, name: str) -> Self:
        values = training.values([name])[:, 0]
        known = values[~np.isnan(values)] if np.isfinite(values).any() else np.zeros(1)
        is_binary = bool(np.isin(known, (0, 1)).all())
        skew = np.mean((known - known.mean()) ** 3) / (known.var() ** 1.5 or 1)
        is_squeezed = skew > _SKEWED and known.min() >= 0 and known.max() > known.min() and not is_binary
        knee = float(np.median(known[known > 0])) / 2 if is_squeezed else None
        squeezed = np.arcsinh(known / knee) if knee else known
        return cls(
            name=name,
            median=np.median(known),
            low=known.min(),
            high=known.max(),
            knee=knee,
            centre=squeezed.mean(),
            spread=1.0 if is_binary or known.min() == known.max() else squeezed.std(),
            is_ever_unknown=bool(np.isnan(values).any()),
            is_binary=is_binary,
            is_fixed=not (np.abs(training.following(values) - values) > 0).any(),
        )

    def scale(self, values: Floats) -> Floats:
        squeezed = np.arcsinh(values / self.knee) if self.knee else values
        scaled: Floats = np.clip((squeezed - self.centre) / self.spread, -_FARTHEST, _FARTHEST)
        # What never varied in training was never learnt from.
        return scaled if self.high > self.low else scaled * 0

    def unscale(self, scaled: Floats) -> Floats:
        """Back in clinical units, within what training saw."""
        squeezed = scaled * self.spread + self.centre
        values: Floats = np.clip(np.sinh(squeezed) * self.knee if self.knee else squeezed, self.low, self.high)
        return np.round(values) if self.is_binary else values


def scale(columns: Sequence[Column], values: Floats) -> Floats:
    """[rows, columns] in and out. Unknown stays unknown."""
    scaled = np.empty(values.shape)
    for place, column in enumerate(columns):
        scaled[:, place] = column.scale(values[:, place])
    return scaled
