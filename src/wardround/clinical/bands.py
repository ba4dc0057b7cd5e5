"""Points by band, the building block of every score."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from wardround.arrays import Floats


@dataclass(frozen=True)
class Bands:
    """Cut points, and the points below, between and above them. A band includes its lower cut."""

    cuts: tuple[float, ...]
    points: tuple[int, ...]

    def __call__(self, values: npt.ArrayLike) -> Floats:
        """An unknown value scores 0."""
        values = np.asarray(values, dtype=float)
        points = np.asarray(self.points, dtype=float)[np.digitize(values, self.cuts)]
        return np.where(np.isnan(values), 0.0, points)
