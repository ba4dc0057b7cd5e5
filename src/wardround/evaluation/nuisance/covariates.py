"""What an estimate adjusts for: all that a policy may read, and also the severity score and the hospital."""

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.trajectories.table import Trajectories

_FEWEST_IN_A_GROUP, _MOST_INDICATORS = 5, 30


def variables(table: Trajectories) -> list[str]:
    """A cohort's SAPS II is worked out from the rest of its state, so it would add nothing."""
    has_own_score = "saps2" in table.rows and not table.cohort
    return [*table.features, *table.acuities, *["saps2"] * has_own_score]


def groupings(table: Trajectories) -> list[str]:
    """The hospital, and any other column of words with too many values for the state, such as a diagnosis."""
    return [name for name in ("site", *table.groups) if name in table.rows and table.rows[name].nunique() > 1]


def group_features(table: Trajectories) -> Floats:
    """[stays, features]"""
    first = table.rows.iloc[table.stays.first].reset_index(drop=True)
    parts = [_of_groups(first[name], first[list(table.treatments)]) for name in groupings(table)]
    return np.hstack([np.zeros((len(first), 0)), *parts], dtype=float)


def _of_groups(groups: "pd.Series[str]", doses: pd.DataFrame) -> Floats:
    """Which of the largest groups a stay is in, and its group's mean first doses.

    Hundreds of small hospitals would each get an indicator that a penalised model all but ignores. Their mean doses
    tell how each one treats, which is what makes it a confounder (Mundlak's device). The smallest count as one.
    """
    groups = groups.where(groups.groupby(groups).transform("size") >= _FEWEST_IN_A_GROUP, "")
    largest = groups.value_counts().sort_index().nlargest(_MOST_INDICATORS).index
    both = pd.concat([doses.gt(0).where(doses.notna()).astype(float), doses.rank(pct=True)], axis=1, ignore_index=True)
    means = both.groupby(groups).transform("mean")
    scores = ((means - means.mean()) / means.std().clip(lower=1e-9)).fillna(0)
    return np.hstack([np.equal.outer(groups.to_numpy(), largest.to_numpy()), scores], dtype=float)
