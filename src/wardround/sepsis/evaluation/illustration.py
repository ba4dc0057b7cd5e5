"""Where the state predictor takes patients under a policy. It illustrates; it is no evidence."""

import numpy as np
import pandas as pd

from wardround.sepsis.evaluation.candidates import Candidate
from wardround.sepsis.predictor import Predictor
from wardround.sepsis.rollouts import roll_out
from wardround.sepsis.trajectories.scoring import total_acuity
from wardround.sepsis.trajectories.table import Trajectories

STEPS = 10


def predicted_courses(candidate: Candidate, predictor: Predictor, stays: Trajectories, seed: int) -> pd.DataFrame:
    """policy, stay_id, horizon and acuity, from each stay's first state."""
    policy, greedy = candidate.model or candidate.chances, candidate.greedy
    courses = roll_out(policy, predictor, stays, candidate.goals, steps=STEPS, history=1, greedy=greedy, seed=seed)
    ids = np.repeat(stays.rows["stay_id"].unique(), STEPS + 1)
    return pd.DataFrame(
        {"policy": candidate.name, "stay_id": ids, "horizon": courses["horizon"], "acuity": total_acuity(courses)}
    )
