"""A study's policies, evaluated on a further source."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wardround.cohorts.settings import CohortSettings
from wardround.evaluation.evaluate import evaluate
from wardround.evaluation.results import Evaluation
from wardround.evaluation.settings import EvaluationSettings
from wardround.evaluation.targets.target_policy import TargetPolicy
from wardround.files.errors import recorded_warnings, warn
from wardround.files.folders import stored_folder
from wardround.files.frames import beside
from wardround.policies.storage import load_policy
from wardround.report.evaluation.page import write_evaluation
from wardround.studies.jobs import Done, Jobs, Tables
from wardround.studies.sepsis.inputs import SepsisInputs, is_raw_folder, open_inputs
from wardround.studies.sepsis.plan import SepsisPlan

_OF_ONE_SOURCE = {"exclude_stays", "infection", "time_zone"}


def open_further(source: Path, own: SepsisInputs, plan: SepsisPlan, jobs: Jobs) -> SepsisInputs:
    """A raw folder's cohort is built as the study's own was, but by its own infection rule unless one was asked for."""
    if not is_raw_folder(source):
        return open_inputs(beside(own.source, source), replace(plan, cohort=CohortSettings(), protocol=None), jobs)
    if "protocol" in own.table.cohort and not plan.protocol:
        warn(
            "The study's cohort was built by a protocol, and this one is not. Give both raw folders, and the protocol."
        )
    same = {
        name: each
        for name, each in own.table.cohort.items()
        if name in CohortSettings.model_fields.keys() - _OF_ONE_SOURCE
    }
    settings = CohortSettings.gather(same | {"infection": plan.cohort.infection, "time_zone": plan.cohort.time_zone})
    return open_inputs(source, replace(plan, cohort=settings), jobs)


def validated(
    further: SepsisInputs, models: Mapping[str, Done], plan: SepsisPlan, jobs: Jobs, device: str
) -> Evaluation:
    """Its report is written beside its jobs. A column that the source lacks counts as unknown."""

    def work() -> Tables:
        policies = {name: load_policy(each.path, device) for name, each in models.items()}
        needed = {name for each in policies.values() for name in each.card.inputs.table_columns}
        table = replace(
            further.table,
            rows=further.table.rows.assign(**dict.fromkeys(sorted(needed - set(further.table.rows)), np.nan)),
        )
        targets = [TargetPolicy.of_model(name, each) for name, each in policies.items()]
        return evaluate(
            table, targets, None, EvaluationSettings(external=True, seed=plan.study.seed), plan.nuisance
        ).tables

    needs = {"data": further.table.fingerprint, "models": {name: each.checksum for name, each in models.items()}}
    tables: dict[str, pd.DataFrame] = jobs.tables(
        "evaluation", needs | {"settings": [plan.study.seed, plan.nuisance.checksums]}, work
    )
    evaluation = Evaluation(**tables, warnings=recorded_warnings())
    with stored_folder(jobs.path / "evaluation", "sepsis evaluation") as draft:
        write_evaluation(evaluation, draft.path)
    return evaluation
