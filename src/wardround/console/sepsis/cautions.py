"""Where a study's training data cannot vouch for an answer."""

import numpy as np

from wardround.arrays import Floats
from wardround.clinical.variables import label_of
from wardround.console.sepsis.store import Decision, SepsisStore
from wardround.policies.policy import Policy
from wardround.trajectories.table import Trajectories

_RARE_SHARE, _RARE_COUNT = 0.01, 5
_UNUSUAL = 0.1
"""Of the propensity of the clinicians' likeliest dose."""
_SHOCK = 60
"""A MAP clearly under the usual target of 65 mmHg."""


def of_goals(store: SepsisStore, policy: Policy, now: Floats, goals: Floats, fixed: set[str]) -> list[str]:
    """Of the goals that the user set."""
    cautions = []
    for organ, score, goal in zip(policy.encoding.organs, now, goals, strict=True):
        if organ.name in fixed and organ.levels and organ.saw(goal) and not np.isnan(score):
            transitions = store.transitions[organ.column.name]
            seen, total = (
                transitions.get((score, goal), 0),
                sum(n for (start, _), n in transitions.items() if start == score),
            )
            if seen < max(_RARE_COUNT, _RARE_SHARE * total):
                cautions.append(
                    f"The {organ.name} score went from {score:g} to {goal:g} in one step in {seen:,} of "
                    f"{total:,} training steps, so the dose for that goal is a guess."
                )
    return cautions


def of_patient(policy: Policy, stay: Trajectories) -> list[str]:
    state, values = policy.encoding.state, policy.in_own_levels(stay).values(policy.encoding.state_names)[-1]
    pairs = list(zip(state, values, strict=True))
    beyond = [
        f"{label_of(each.name)} {round(value, 2):z,g}" for each, value in pairs if value < each.low or value > each.high
    ]
    unknown = (each.name.partition("=")[0] for each, value in pairs if np.isnan(value) and not each.is_ever_unknown)
    lacking = [label_of(name) for name in dict.fromkeys(unknown)]
    return [
        f"{words}: {', '.join(names)}."
        for words, names in (
            ("Beyond any training patient", beyond),
            ("Unknown here, but never in training", lacking),
        )
        if names
    ]


def of_dose(store: SepsisStore, action: int, decision: Decision) -> list[str]:
    space, usual, cautions = store.action_space, decision.usual, []
    if usual is not None and usual[action] < max(_RARE_SHARE, _UNUSUAL * usual.max()):
        share = "under 1%" if usual[action] < _RARE_SHARE else f"about {usual[action]:.0%}"
        cautions.append(
            f"Clinicians gave this dose to patients like this one {share} of the time, which makes it unusual."
        )
    elif store.action_shares[action] < _RARE_SHARE:
        cautions.append("Clinicians gave this dose to anyone under 1% of the time, so the records say little of it.")
    levels = dict(zip(space.columns, space.levels(np.array(action)), strict=True))
    if decision.pressure < _SHOCK and levels.get("vasopressor") == 0:
        cautions.append(f"This gives no vasopressor at a MAP of {decision.pressure:.0f} mmHg.")
    return cautions
