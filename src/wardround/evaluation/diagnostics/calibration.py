"""How right the propensities are."""

import numpy as np
import pandas as pd

from wardround.arrays import Floats, Indices

_BINS = (0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


def calibration(propensities: Floats, actions: Indices) -> pd.DataFrame:
    """Among actions of similar propensity: that propensity, and how often they were taken."""
    was_taken = np.arange(propensities.shape[1]) == actions[:, None]
    pairs = pd.DataFrame({"predicted": propensities.ravel(), "observed": was_taken.ravel()})
    bins = pairs.groupby(np.digitize(propensities.ravel(), _BINS))
    return bins.mean().assign(cases=bins.size()).reset_index(drop=True)


def log_losses(propensities: Floats, actions: Indices) -> dict[str, float]:
    """The model's, and that of knowing only how common each action is."""
    shares = np.bincount(actions) / len(actions)
    return {
        "log_loss": -np.log(propensities[np.arange(len(actions)), actions]).mean(),
        "baseline_log_loss": -np.log(shares[actions]).mean(),
    }
