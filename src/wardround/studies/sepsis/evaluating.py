"""The study's use of off-policy evaluation: validation patients choose a seed, and test patients judge it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from wardround.evaluation.evaluate import conclude, prepare
from wardround.evaluation.inference.estimates import point_estimates
from wardround.evaluation.settings import EvaluationSettings
from wardround.evaluation.targets.target_policy import TargetPolicy
from wardround.studies.jobs import Tables
from wardround.studies.sepsis.inputs import SepsisInputs
from wardround.studies.sepsis.plan import Run, SepsisPlan


def seed_choice(inputs: SepsisInputs, targets: Mapping[Run, TargetPolicy], plan: SepsisPlan) -> Tables:
    """By FQE, which ranks policies best where the truth is known. Test patients are set aside first."""
    known, settings = (
        inputs.table.take(np.flatnonzero(inputs.splits != "test")),
        EvaluationSettings(seed=plan.study.seed),
    )
    fit, probabilities = prepare(known, list(targets.values()), settings, plan.nuisance, scored="validation")
    rows = [(run.kind, run.seed, point_estimates(fit, probabilities[run.name])["fqe"]) for run in targets]
    table = pd.DataFrame(rows, columns=["policy", "seed", "validation_fqe"])
    best = table.groupby("policy")["validation_fqe"].idxmax()
    return {"seed_choice": table.assign(is_chosen=table.index.isin(best))}


def evaluated(inputs: SepsisInputs, targets: Mapping[Run, TargetPolicy], chosen: list[Run], plan: SepsisPlan) -> Tables:
    """An evaluation's tables for the chosen runs, and `runs`, which has every run's estimates."""
    fit, probabilities = prepare(
        inputs.table, list(targets.values()), EvaluationSettings(seed=plan.study.seed), plan.nuisance
    )
    by_kind = {str(run.kind): targets[run] for run in chosen}
    evaluation = conclude(fit, by_kind, {run.kind: probabilities[run.name] for run in chosen}, pd.DataFrame())
    known = evaluation.estimates.query("estimator != 'observed'").set_index(["policy", "estimator"])["value"]
    rows = [
        run.labels | (known.xs(run.kind).to_dict() if run in chosen else point_estimates(fit, probabilities[run.name]))
        for run in targets
    ]
    return evaluation.tables | {"runs": pd.DataFrame(rows)}
