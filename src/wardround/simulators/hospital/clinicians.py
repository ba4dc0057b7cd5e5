"""Imperfect clinicians. They act only on what is charted, so the logs hide no confounder."""

import numpy as np

from wardround.arrays import Floats

_RANDOM_SHARE = 0.15


def prescribe(mean_bp: Floats, heart_rate: Floats, running: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Fluid in mL and vasopressor in mcg/kg/min.

    They titrate to the pressure with noise, ignore the lungs, and sometimes dose at random.
    """
    count = len(mean_bp)
    need = (70 - mean_bp) / 9 + (heart_rate - 100) / 25 + rng.normal(0, 1, count)
    fluid = np.take([0, 100, 250, 500, 1000, 1500], np.digitize(need, (-1.3, -0.5, 0.2, 0.9, 1.8)))
    fluid = np.where(rng.random(count) < _RANDOM_SHARE, rng.choice([0, 250, 500, 1000, 2000], count), fluid)

    is_wanted = rng.logistic(size=count) < (64 - mean_bp) / 5 + 2.2 * (running > 0)
    titrated = np.maximum(0.8 * running + 0.01 * (70 - mean_bp), 0.04) * rng.lognormal(0, 0.5, count)
    at_random = rng.choice([0, 0, 0, 0.05, 0.15, 0.4], count)
    vasopressor = np.where(rng.random(count) < _RANDOM_SHARE, at_random, is_wanted * np.minimum(titrated, 1))
    return fluid.astype(float), vasopressor.round(2)
