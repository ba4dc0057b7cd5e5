"""A policy's answer for each row, in clinical words."""

import pandas as pd

from wardround.sepsis.policies.guided import GuidedPolicy
from wardround.sepsis.policies.policy import Policy
from wardround.sepsis.trajectories.goals import Goals
from wardround.sepsis.trajectories.table import Trajectories


def recommend(policy: Policy, trajectories: Trajectories, goals: Goals) -> pd.DataFrame:
    """In the source's order: the most likely action and its doses, the goals asked for, and every chance."""
    asked, chances = policy.goals_of_rows(trajectories, goals), policy.chances_under(goals, trajectories)
    parts = [
        trajectories.labels.reset_index(drop=True),
        policy.encoding.treatments.describe(chances.argmax(axis=1)),
        pd.DataFrame(asked, columns=[f"goal_{organ.name}" for organ in policy.encoding.organs]),
        pd.DataFrame(chances).add_prefix("p_"),
    ]
    if isinstance(policy, GuidedPolicy):
        alone = policy.unguided.chances_under(goals, trajectories)
        parts.insert(2, pd.DataFrame({"unguided_action": alone.argmax(axis=1)}))
    return pd.concat(parts, axis=1).iloc[trajectories.source_order()].reset_index(drop=True)
