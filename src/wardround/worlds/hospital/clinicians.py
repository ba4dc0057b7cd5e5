"""Imperfect clinicians. They act only on what is charted, so the logs hide no confounder."""

import numpy as np

from wardround.arrays import Floats

_WHIM = 0.15


def prescribe(
    mean_bp: Floats, heart_rate: Floats, running: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Fluid in mL and vasopressor in mcg/kg/min.

    They chase pressure with a shaky hand, never look at the lungs, and now and then act on a whim.
    """
    count = len(mean_bp)
    urge = (70 - mean_bp) / 9 + (heart_rate - 100) / 25 + random.normal(0, 1, count)
    fluid = np.take([0, 100, 250, 500, 1000, 1500], np.digitize(urge, (-1.3, -0.5, 0.2, 0.9, 1.8)))
    fluid = np.where(random.random(count) < _WHIM, random.choice([0, 250, 500, 1000, 2000], count), fluid)

    is_wanted = random.logistic(size=count) < (64 - mean_bp) / 5 + 2.2 * (running > 0)
    titrated = np.maximum(0.8 * running + 0.01 * (70 - mean_bp), 0.04) * random.lognormal(0, 0.5, count)
    whim = random.choice([0, 0, 0, 0.05, 0.15, 0.4], count)
    vasopressor = np.where(random.random(count) < _WHIM, whim, is_wanted * np.minimum(titrated, 1))
    return fluid.astype(float), vasopressor.round(2)
