"""The whole path on a synthetic hospital, from raw files to an explained recommendation."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from wardround.files.errors import WardroundError
from wardround.files.outputs import stored_folder, write_csv
from wardround.report.explanation_page import write_explanation
from wardround.sepsis.cohort.build import Cohort, build_cohort
from wardround.sepsis.cohort.settings import CohortSettings
from wardround.sepsis.explanations.explanation import Explanation, explain
from wardround.sepsis.models.storage import load_policy, load_predictor
from wardround.sepsis.models.training import Training, train
from wardround.sepsis.networks.settings import ModelKind, TrainingSettings, preset_settings
from wardround.sepsis.policies.recommendation import recommend
from wardround.sepsis.rollouts import roll_out
from wardround.worlds.hospital.mimic_files import write_hospital
from wardround.worlds.hospital.truth import MOST_STAYS, Prescriber, true_survival

_FEWEST_STAYS, _SIMULATED_STAYS = 100, 1000
_MODELS: tuple[ModelKind, ...] = ("medt", "predictor")


@dataclass(frozen=True)
class Demo:
    path: Path
    cohort: Cohort
    trainings: tuple[Training, ...]
    survival: pd.DataFrame
    explanation: Explanation


def run_demo(out: Path, stays: int, seed: int, device: str) -> Demo:
    if not _FEWEST_STAYS <= stays <= MOST_STAYS:
        raise WardroundError(f"The demo takes {_FEWEST_STAYS} to {MOST_STAYS:,} stays, not {stays:,}.")
    settings = TrainingSettings.gather({"seed": seed}, defaults=preset_settings("quick", "medt"))
    with stored_folder(out, "demo") as draft:
        here = draft.path
        write_hospital(here / "hospital", stays, seed)
        cohort = build_cohort(here / "hospital", here / "cohort", CohortSettings())
        trainings = [train(cohort.path, kind, here / kind, settings, device) for kind in _MODELS]
        policy, predictor = load_policy(here / "medt", device), load_predictor(here / "predictor", device)
        survival = true_survival({"medt": Prescriber.of(policy)}, min(stays, _SIMULATED_STAYS), seed + 1)

        held_out = pd.read_parquet(cohort.path / "steps.parquet").query("split == 'test'")
        patients, goals = policy.read(held_out), policy.goals(None, None)
        write_csv(recommend(policy, patients, goals), here / "recommendations.csv")
        courses = roll_out(policy, predictor, patients, goals, steps=10, history=1, greedy=False, seed=seed)
        write_csv(courses, here / "rollouts.csv")

        # The case to show is the held-out decision whose mean pressure is nearest to 60 mmHg.
        later = held_out[held_out["step"].between(3, 8)]
        case = later.iloc[(later["mean_bp"] - 60).abs().argmin()]
        steered = policy.goals({"cardiovascular": 0}, None)
        explanation = explain(policy, patients.only(case["stay_id"]), case["step"], steered)
        write_explanation(explanation, here / "explanation")
        draft.manifest = {"stays": stays, "seed": seed}
    moved = tuple(replace(each, path=out / each.path.name) for each in trainings)
    return Demo(out, replace(cohort, path=out / "cohort"), moved, survival, explanation)
