"""A policy's answer for each row, in clinical words."""

import pandas as pd

from wardround.policies.policy import Policy
from wardround.trajectories.goals import Goals
from wardround.trajectories.table import Trajectories


def recommend(policy: Policy, trajectories: Trajectories, goals: Goals) -> pd.DataFrame:
    """In the source's order: the most likely action and its doses, the goals asked for, and every probability."""
    probabilities = policy.every_probability(goals, trajectories)
    organs = [f"goal_{organ.name}" for organ in policy.encoding.organs]
    parts = [
        trajectories.labels.reset_index(drop=True),
        policy.action_space.describe(probabilities.argmax(axis=1)).assign(**policy.more_columns(goals, trajectories)),
        pd.DataFrame(policy.goals_of_rows(trajectories, goals), columns=organs),
        pd.DataFrame(probabilities).add_prefix("p_"),
    ]
    return pd.concat(parts, axis=1).iloc[trajectories.source_order()].reset_index(drop=True)
