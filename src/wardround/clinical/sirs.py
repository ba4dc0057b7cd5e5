"""The SIRS criteria, without band forms."""

from collections.abc import Mapping

import numpy as np

from wardround.arrays import Floats


def sirs(state: Mapping[str, Floats]) -> Floats:
    """How many of the four criteria are met. An unknown value meets none."""
    criteria = [
        (state["temperature"] < 36) | (state["temperature"] > 38),
        state["heart_rate"] > 90,
        (state["respiratory_rate"] > 20) | (state["paco2"] < 32),
        (state["wbc"] < 4) | (state["wbc"] > 12),
    ]
    met: Floats = np.sum(criteria, axis=0, dtype=float)
    return met
