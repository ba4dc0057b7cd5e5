"""A policy's answer for each row, in clinical words."""

import pandas as pd

from wardround.policies.policy import Policy
from wardround.trajectories.goals import Goals
from wardround.trajectories.table import Trajectories


def recommend(policy: Policy, trajectories: Trajectories, goals: Goals) -> pd.DataFrame:
    """In the source's order: the most likely action and its doses, the goals asked for, and every probability.

    If any row gets no answer, the column `withheld` says why.
    """
    probabilities = policy.every_probability(goals, trajectories)
    organs = [f"goal_{organ.name}" for organ in policy.encoding.organs]
    parts = [
        trajectories.labels.reset_index(drop=True),
        policy.action_space.describe(probabilities.argmax(axis=1)).assign(**policy.more_columns(goals, trajectories)),
        pd.DataFrame(policy.goals_of_rows(trajectories, goals), columns=organs),
        pd.DataFrame(probabilities).add_prefix("p_"),
    ]
    answers = pd.concat(parts, axis=1)
    if trajectories.is_withheld.any():
        answers = _blanked(answers, trajectories)
    return answers.iloc[trajectories.source_order()].reset_index(drop=True)


def _blanked(answers: pd.DataFrame, trajectories: Trajectories) -> pd.DataFrame:
    labels, rest = answers[trajectories.labels.columns], answers.drop(columns=trajectories.labels.columns)
    rest = rest.astype(dict.fromkeys(rest.select_dtypes("integer"), "Int64"))
    return labels.join(rest[~trajectories.is_withheld]).assign(withheld=trajectories.reasons)
