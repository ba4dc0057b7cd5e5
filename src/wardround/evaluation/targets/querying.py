"""Asking a policy about the logged decisions, without letting it see what followed them."""

import numpy as np

from wardround.arrays import Floats, Splits
from wardround.evaluation.targets.target_policy import TargetPolicy
from wardround.files.errors import WardroundError
from wardround.policies.functions import refuse_hindsight
from wardround.trajectories.returns import decisions
from wardround.trajectories.table import Trajectories


def logged_probabilities(target: TargetPolicy, table: Trajectories, splits: Splits, scored: str) -> Floats:
    """A row for each decision. It is NaN where a table of probabilities has none."""
    rows, decided = table.visible(), decisions(table)
    try:
        given: Floats = target.probabilities(rows).astype(np.float32)
    except WardroundError as error:
        raise WardroundError(str(error).replace("The table", table.name)) from error.__cause__
    if len(missing := decided.rows[np.isnan(given[decided.rows, 0]) & (splits[decided.rows] == scored)]):
        stay, step = table.labels.iloc[missing[0]].astype(str)
        raise WardroundError(
            f"{target.name} has no probabilities for {len(missing):,} decisions to score, such as stay {stay}, "
            f"step {step}. Give a row for every decision of every {scored} stay."
        )
    if not target.model and target.answers_any_state:
        refuse_hindsight(target.name, target.probabilities, rows, decided, table.treatments, given)
    return given[decided.rows]
