"""A target policy, ready to be estimated."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from wardround.arrays import Floats
from wardround.evaluation.cross_fitting import CrossFit
from wardround.evaluation.inference.estimates import PolicyEstimates
from wardround.evaluation.logs import Logs
from wardround.evaluation.targets.target_policy import TargetPolicy

Variants = Mapping[float, Callable[[], Floats]]


class Scored(NamedTuple):
    fit: CrossFit
    """It scores only stays that the policy did not learn from."""
    probabilities: Floats
    """A row for each decision."""
    variants: Variants
    """By guidance, if it has any: what gives the probabilities there."""
    is_cross_fitted: bool = False
    """Whether each fold's probabilities come from a model that learnt from the other folds."""

    def estimated(self, probabilities: Floats | None = None) -> PolicyEstimates:
        given = self.probabilities if probabilities is None else probabilities
        return PolicyEstimates(self.fit, given, is_cross_fitted=self.is_cross_fitted)


def variants_of(target: TargetPolicy, logs: Logs) -> Variants:
    def probabilities(variant: TargetPolicy) -> Floats:
        given = variant.probabilities(logs.table.visible())[logs.rows]
        return np.pad(given, ((0, 0), (0, logs.action_space.count - given.shape[1])))

    variants = target.model.variants() if target.model else {}
    return {guidance: partial(probabilities, target.with_model(each)) for guidance, each in variants.items()}
