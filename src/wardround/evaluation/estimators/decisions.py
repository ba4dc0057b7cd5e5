"""The scored decisions under one target policy, with what the nuisance models say of each."""

from dataclasses import dataclass

import numpy as np

from wardround.arrays import Floats
from wardround.learning.batching import Windows


@dataclass(frozen=True)
class Decisions:
    """Each part has a row for each decision, stay after stay."""

    stays: Windows
    ratio: Floats
    """The logged action's probability under the target policy, over its propensity."""
    reward: Floats
    q: Floats
    """The fitted value after the logged action."""
    target_q: Floats
    """The fitted value after the target policy's action."""
    v: Floats
    """The fitted value before the action is chosen."""

    def following(self, values: Floats) -> Floats:
        """The next decision's, and 0 after the last."""
        shifted = np.roll(values, -1)
        shifted[self.stays.ends] = 0
        return shifted

    def preceding(self, values: Floats) -> Floats:
        """The previous decision's, and 1 before the first."""
        shifted = np.roll(values, 1)
        shifted[self.stays.first] = 1
        return shifted

    def by_stay(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.stays.first)
