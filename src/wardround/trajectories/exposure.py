"""Doses as numbers that add up over a stay."""

import numpy as np

from wardround.arrays import Floats, Indices
from wardround.trajectories.actions import ActionSpace

DOSE_KEPT = 0.85
"""The share of a cumulative dose that is left a step later."""
_COMMONEST_ACTIONS = 25


def dose_features(space: ActionSpace, taken: Indices) -> Floats:
    """By action: each treatment's level, and whether it is none or the highest; or else which action it is."""
    if not space.treatments:
        commonest = np.argsort(-np.bincount(taken, minlength=space.count), kind="stable")[:_COMMONEST_ACTIONS]
        return np.equal.outer(np.arange(space.count), commonest).astype(float)
    levels = space.levels(np.arange(space.count))
    return np.hstack([levels, levels == 0, levels == levels.max(axis=0)], dtype=float)
