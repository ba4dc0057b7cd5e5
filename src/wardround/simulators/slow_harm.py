"""A drug that helps at once and harms slowly. It builds up, and its level is not charted.

The clinicians give so little that their patients seldom reach a toxic level, so their logs show the help and almost
none of the harm. They act on severity alone, so nothing is confounded.
"""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from wardround.simulators.tabular import TabularSimulator

_SEVERITIES, _LEVELS, _DOSES = 6, 21, 3
_KEPT, _ADDED = 0.85, 1.5
"""Each step, the level keeps this share, and gains this much for each unit of dose."""


@cache
def slow_harm(help_a_dose: float = 0.04, harm: float = 0.45, toxic_level: float = 14) -> TabularSimulator:
    """With both effects negative, the drug harms at once and helps slowly."""
    live = list(product(range(_SEVERITIES), range(_LEVELS)))
    death, discharge = len(live), len(live) + 1
    transitions = np.zeros((len(live) + 2, _DOSES, len(live) + 2))
    transitions[[death, discharge], :, death] = 1
    for (state, (severity, level)), dose in product(enumerate(live), range(_DOSES)):
        benefit = help_a_dose * dose - harm / (1 + np.exp(toxic_level - level))
        falls, rises = np.clip((0.27 + benefit, 0.23 - benefit), 0, 0.5)
        below, part = divmod(min(_KEPT * level + _ADDED * dose, _LEVELS - 1.001), 1)
        for (change, probability), (up, share) in product(
            ((-1, falls), (1, rises), (0, 1 - falls - rises)), ((0, 1 - part), (1, part))
        ):
            ends = {-1: discharge, _SEVERITIES: death}
            following = ends.get(severity + change, (severity + change) * _LEVELS + int(below) + up)
            transitions[state, dose, following] += probability * share
    severities, levels = np.array([*live, (0, 1), (0, 1)]).T
    start, treated = (levels == 0) & np.isin(severities, (2, 3)), 0.2 + 0.05 * severities[:, None]
    states = np.arange(len(levels))
    return TabularSimulator(
        transitions=transitions,
        start=start / start.sum(),
        reward=(states == discharge).astype(float),
        is_final=states >= death,
        horizon=500,
        is_survival=True,
        chart=pd.DataFrame({"acuity_severity": severities}),
        untrained=np.hstack([1 - treated, treated * (0.6, 0.4)]),
        usual_skill=0,
        planning_discount=1,
    )
