"""A target policy, ready to be estimated."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from wardround.arrays import Floats
from wardround.evaluation.cross_fitting import CrossFit
from wardround.evaluation.inference.estimates import PolicyEstimates
from wardround.evaluation.logs import Logs
from wardround.evaluation.targets.target_policy import TargetPolicy

Variants = Callable[[], Mapping[float, Floats]]


class Scored(NamedTuple):
    fit: CrossFit
    """It scores only stays that the policy did not learn from."""
    probabilities: Floats
    """A row for each decision."""
    variants: Variants
    """Gives the probabilities by guidance, if it has any."""
    is_cross_fitted: bool = False
    """Whether each fold's probabilities come from a model that learnt from the other folds."""

    def estimated(self, probabilities: Floats | None = None) -> PolicyEstimates:
        given = self.probabilities if probabilities is None else probabilities
        return PolicyEstimates(self.fit, given, is_cross_fitted=self.is_cross_fitted)


def variants_of(target: TargetPolicy, logs: Logs) -> Variants:
    if not target.has_guidance:
        return dict
    return lambda: {
        guidance: np.pad(given[logs.rows], ((0, 0), (0, logs.action_space.count - given.shape[1])))
        for guidance, given in target.by_guidance(logs.table.visible()).items()
    }
