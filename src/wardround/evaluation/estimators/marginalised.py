"""Double reinforcement learning (DRL; Kallus and Uehara, 2020), for advice that is taken with some probability.

WDR weights a TD residual by the product of all the ratios so far. DRL weights it by the last ratio, times a state
ratio: how much more often the policy reaches such a state than the clinicians did. Its variance does not grow
exponentially with the stay's length. It is right if either the ratios or the outcome model are.
"""

import numpy as np

from wardround.arrays import Floats
from wardround.evaluation.estimators.decisions import Decisions

NAME, TITLE = "drl", "DRL"
OMITS = "hidden confounding, and effects of the past that neither the state nor the cumulative doses show"


def td_residuals(decisions: Decisions, adherence: Floats) -> Floats:
    """Under the policy that takes the advice with probability `adherence`, and otherwise gives usual care."""
    observed = decisions.reward + decisions.following(decisions.v)
    advised = decisions.target_q + decisions.ratio * (observed - decisions.q)
    return adherence * advised + (1 - adherence) * observed - decisions.v


def gains(decisions: Decisions, adherence: Floats, state_ratio: Floats) -> Floats:
    """A figure for each stay, whose mean is the gain over the clinicians."""
    corrections = state_ratio * td_residuals(decisions, adherence)
    return np.asarray(decisions.v[decisions.stays.first] + decisions.by_stay(corrections - decisions.reward))


def longer_window(decisions: Decisions, adherence: Floats, state_ratio: Floats) -> Floats:
    """Another state ratio: that of the step before, times the ratio of the action taken there."""
    return decisions.preceding(state_ratio * (1 + adherence * (decisions.ratio - 1)))
