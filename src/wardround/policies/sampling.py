"""From probabilities to actions."""

import numpy as np

from wardround.arrays import Floats, Indices


def draw_actions(probabilities: Floats, draws: Floats | None) -> Indices:
    """One action a row, by that row's uniform draw; without draws, the most likely."""
    if draws is None:
        return np.asarray(probabilities.argmax(axis=1))
    return np.asarray((probabilities.cumsum(axis=1)[:, :-1] <= draws[:, None]).sum(axis=1))
