"""A simulator on which no default and no search was chosen. Keep it so.

Two organs each fail by degrees, and each has a drug with three doses. The best dose rises with the organ's severity,
and differs between three kinds of patient. The clinicians allow for severity alone. The chart has twelve mixtures of
the severities and the kind.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import softmax

from wardround.simulators.tabular import TabularSimulator

SEVERITIES, KINDS, DOSES, SIGNS = 7, 3, 3, 12


def two_organs():
    rng = np.random.default_rng(2026)
    live = np.array(list(product(range(KINDS), range(SEVERITIES), range(SEVERITIES))))
    doses, (death, discharge) = np.array(list(product(range(DOSES), repeat=2))), (len(live), len(live) + 1)
    usual = live[:, 1:] * (DOSES - 1) / (SEVERITIES - 1)
    best = usual + rng.uniform(-1, 1, (KINDS, 2))[live[:, 0]]
    transitions = np.zeros((len(live) + 2, len(doses), len(live) + 2))
    transitions[[death, discharge], :, death] = 1
    for state, action in product(range(len(live)), range(len(doses))):
        better = 0.2 + 0.25 * np.exp(-np.square(doses[action] - best[state]))
        moves = np.column_stack([better, np.full(2, 0.4), 0.6 - better])
        for first, second in product(range(3), repeat=2):
            severity = (live[state, 1:] + (first - 1, second - 1)).clip(min=0)
            following = (live[state, 0] * SEVERITIES + severity[0]) * SEVERITIES + severity[1]
            following = death if severity.max() == SEVERITIES else discharge if severity.sum() <= 2 else following
            transitions[state, action, following] += moves[0, first] * moves[1, second]
    states, start = np.arange(len(live) + 2), np.pad(np.isin(live[:, 1:], (2, 3, 4)).all(axis=1), (0, 2))
    signs = np.hstack([np.eye(KINDS)[live[:, 0]], live[:, 1:] / 2]) @ rng.normal(size=(KINDS + 2, SIGNS))
    clinicians = softmax(-np.square(doses - usual[:, None]).sum(axis=2) / 1.5, axis=1)
    return TabularSimulator(
        transitions=transitions,
        start=start / start.sum(),
        reward=(states == discharge).astype(float),
        is_final=states >= death,
        horizon=500,
        is_survival=True,
        chart=pd.DataFrame(np.pad(signs, ((0, 2), (0, 0)), "edge")).add_prefix("sign_"),
        untrained=np.pad(clinicians, ((0, 2), (0, 0)), "edge"),
        usual_skill=0,
        planning_discount=1,
    )
