"""Where a study's training data cannot vouch for an answer."""

import numpy as np

from wardround.arrays import Floats
from wardround.clinical.variables import label_of
from wardround.console.sepsis.store import SepsisStore
from wardround.policies.policy import Policy
from wardround.trajectories.table import Trajectories

_RARE_SHARE, _RARE_COUNT = 0.01, 5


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
    state, values = policy.encoding.state, stay.values(policy.encoding.state_names)[-1]
    pairs = list(zip(state, values, strict=True))
    beyond = [
        f"{label_of(each.name)} {round(value, 2):,g}" for each, value in pairs if value < each.low or value > each.high
    ]
    lacking = [label_of(each.name) for each, value in pairs if np.isnan(value) and not each.is_ever_unknown]
    return [
        f"{words}: {', '.join(names)}."
        for words, names in (
            ("Beyond any training patient", beyond),
            ("Unknown here, but never in training", lacking),
        )
        if names
    ]


def of_dose(store: SepsisStore, action: int, usual: Floats | None) -> list[str]:
    """`usual` is what cloning expects of the clinicians for this patient, if the study has it."""
    shares = {
        "patients like this one": 1 if usual is None else usual[action],
        "anyone": store.action_shares[action],
    }
    return [
        f"Clinicians gave this dose to {whom} under {_RARE_SHARE:.0%} of the time, so the records say little of it."
        for whom, share in shares.items()
        if share < _RARE_SHARE
    ][:1]
