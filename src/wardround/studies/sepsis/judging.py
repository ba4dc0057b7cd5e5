"""The study's use of off-policy evaluation: validation patients choose a seed, and test patients judge it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from wardround.sepsis.evaluation.candidates import Candidate
from wardround.sepsis.evaluation.evaluate import conclude, prepare
from wardround.sepsis.evaluation.scores import point_estimates
from wardround.sepsis.evaluation.settings import EvaluationSettings
from wardround.studies.jobs import Tables
from wardround.studies.sepsis.inputs import Inputs
from wardround.studies.sepsis.plan import Run


def seed_choice(inputs: Inputs, candidates: Mapping[Run, Candidate], seed: int) -> Tables:
    """By FQE, which ranks policies best where the truth is known. Test patients are set aside first."""
    known = inputs.table.take(np.flatnonzero(inputs.splits != "test"))
    fit, chances = prepare(known, list(candidates.values()), EvaluationSettings(seed=seed), scored="validation")
    rows = [(run.kind, run.seed, point_estimates(fit, chances[run.name])["fqe"]) for run in candidates]
    table = pd.DataFrame(rows, columns=["policy", "seed", "validation_fqe"])
    best = table.groupby("policy")["validation_fqe"].idxmax()
    return {"seed_choice": table.assign(is_chosen=table.index.isin(best))}


def judged(inputs: Inputs, candidates: Mapping[Run, Candidate], chosen: list[Run], seed: int) -> Tables:
    """An evaluation's tables for the chosen runs, and `runs`, which has every run's estimates."""
    fit, chances = prepare(inputs.table, list(candidates.values()), EvaluationSettings(seed=seed))
    by_kind = {str(run.kind): candidates[run] for run in chosen}
    evaluation = conclude(fit, by_kind, {run.kind: chances[run.name] for run in chosen}, pd.DataFrame())
    known = evaluation.estimates.query("estimator != 'observed'").set_index(["policy", "estimator"])["value"]
    rows = [
        run.labels | (known.xs(run.kind).to_dict() if run in chosen else point_estimates(fit, chances[run.name]))
        for run in candidates
    ]
    return evaluation.tables | {"runs": pd.DataFrame(rows)}
