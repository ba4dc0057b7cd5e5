"""What a study found of each policy, and what any trial beside it found."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from wardround.console.sepsis.store import SepsisStore
from wardround.console.shapes import Schema, records
from wardround.evaluation.targets.target_policy import CONTROL
from wardround.files.folders import stored_warnings
from wardround.report.labels import label
from wardround.studies.opening import StudyFolder


class PartialGain(Schema):
    share: float
    """Of the decisions, at which the advice is taken."""
    gain: float
    gain_low: float
    gain_high: float


class PolicyEvidence(Schema):
    policy: str
    label: str
    is_control: bool
    verdict: str
    why: str
    basis: str | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    adherence: list[PartialGain]


class Contrast(Schema):
    strategy: str
    versus: str
    verdict: str
    why: str


class TrialEvidence(Schema):
    name: str
    description: str
    doubts: list[str]
    contrasts: list[Contrast]


class Evidence(Schema):
    policies: list[PolicyEvidence]
    trials: list[TrialEvidence]

    @classmethod
    def of(cls, study: StudyFolder, store: SepsisStore, trials: Sequence[StudyFolder]) -> Self:
        partly = study.optional("adherence.csv", ["policy", "decisions", *PartialGain.model_fields])
        partly = partly[partly["decisions"] == np.inf].dropna().sort_values("share")
        verdicts = store.verdicts.reindex(columns=["verdict", "why", "basis", "gain", "gain_low", "gain_high"])
        policies = [
            PolicyEvidence(
                **row,
                label=store.policies[name].title
                if (name := row["policy"]) in store.policies
                else label(name).removeprefix(CONTROL),
                is_control=name.startswith(CONTROL),
                adherence=[
                    PartialGain(**each)
                    for each in records(partly[partly["policy"] == name][list(PartialGain.model_fields)])
                ],
            )
            for row in records(verdicts.reset_index())
        ]
        return cls(policies=policies, trials=[_trial(each) for each in trials])


def _trial(trial: StudyFolder) -> TrialEvidence:
    return TrialEvidence(
        name=trial.path.name,
        description=trial.manifest["description"],
        doubts=list(stored_warnings(trial.path)),
        contrasts=[Contrast(**row) for row in records(trial.table("contrasts.csv")[list(Contrast.model_fields)])],
    )
