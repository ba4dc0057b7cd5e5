"""The public functions: one for each command, and `load`.

Each imports what it needs when called, so `import wardround` and `--help` stay quick.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardround.files.errors import WardroundError, require_one_of

if TYPE_CHECKING:
    from collections.abc import Mapping
    from os import PathLike

    import pandas as pd

    from wardround.sepsis.cohort.build import Cohort
    from wardround.sepsis.explanations.explanation import Explanation
    from wardround.sepsis.models.training import Training
    from wardround.sepsis.policies.transformer import Policy
    from wardround.sepsis.predictor import Predictor
    from wardround.sepsis.trajectories.table import TableLike
    from wardround.studies.demo import Demo

    Location = str | PathLike[str]


def load(path: Location, *, device: str = "auto") -> Policy | Predictor:
    """Open a model folder. A policy has `probabilities(table)`, and the state predictor `predict(table)`."""
    from wardround.sepsis.models import storage

    return storage.load(Path(path), device)


def demo(out: Location = "wardround-demo", *, stays: int = 2500, seed: int = 0, device: str = "auto") -> Demo:
    """Go from a synthetic hospital's raw files to an explained recommendation."""
    from wardround.studies.demo import run_demo

    return run_demo(Path(out), stays, seed, device)


def sepsis_cohort(source: Location, out: Location, *, config: Location | None = None, **settings: Any) -> Cohort:
    """Write the Sepsis-3 cohort of a MIMIC-III or MIMIC-IV folder. `settings` override the TOML file `config`."""
    from wardround.sepsis.cohort.build import build_cohort
    from wardround.sepsis.cohort.settings import CohortSettings

    return build_cohort(Path(source), Path(out), CohortSettings.gather(settings, config))


def sepsis_train(
    data: TableLike,
    model: str,
    out: Location,
    *,
    preset: str = "default",
    device: str = "auto",
    config: Location | None = None,
    **settings: Any,
) -> Training:
    """Train medt, dt, bc or predictor. `settings` override the TOML file `config`, which overrides the preset."""
    from wardround.sepsis.models.training import train
    from wardround.sepsis.networks.settings import MODEL_KINDS, PRESETS, TrainingSettings

    kind = require_one_of("model", model, MODEL_KINDS)
    defaults = PRESETS[require_one_of("preset", preset, PRESETS)]
    return train(data, kind, Path(out), TrainingSettings.gather(settings, config, defaults), device)


def sepsis_recommend(
    model: Location,
    data: TableLike,
    out: Location | None = None,
    *,
    stay: str | int | None = None,
    goals: Mapping[str, float] | None = None,
    goal_rule: str | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """For every row: the most likely action, its doses, the goals asked for and each action's probability."""
    from wardround.sepsis.models.storage import load_policy
    from wardround.sepsis.policies.recommendation import recommend

    _check_result_file(out, data)
    policy = load_policy(Path(model), device)
    wishes = policy.goals(goals, goal_rule)
    return _saved(recommend(policy, policy.read(data).only(stay), wishes), out)


def sepsis_explain(
    model: Location,
    data: TableLike,
    out: Location | None = None,
    *,
    stay: str | int,
    step: float | None = None,
    goals: Mapping[str, float] | None = None,
    goal_rule: str | None = None,
    device: str = "auto",
) -> Explanation:
    """Explain the recommendation at one step of a stay, by default its last."""
    from wardround.report.explanation_page import write_explanation
    from wardround.sepsis.explanations.explanation import explain
    from wardround.sepsis.models.storage import load_policy

    policy = load_policy(Path(model), device)
    explanation = explain(policy, policy.read(data).only(stay), step, policy.goals(goals, goal_rule))
    if out is not None:
        write_explanation(explanation, Path(out))
    return explanation


def sepsis_rollout(
    model: Location,
    predictor: Location,
    data: TableLike,
    out: Location | None = None,
    *,
    stay: str | int | None = None,
    steps: int = 10,
    history: int = 1,
    goals: Mapping[str, float] | None = None,
    goal_rule: str | None = None,
    greedy: bool = False,
    seed: int = 0,
    device: str = "auto",
) -> pd.DataFrame:
    """Each stay's predicted course, if the policy took over at the last of its first `history` rows."""
    from wardround.sepsis.models.storage import load_policy, load_predictor
    from wardround.sepsis.rollouts import roll_out

    _check_result_file(out, data)
    policy, foreseer = load_policy(Path(model), device), load_predictor(Path(predictor), device)
    stays, wishes = policy.read(data, also=foreseer.columns).only(stay), policy.goals(goals, goal_rule)
    return _saved(
        roll_out(policy, foreseer, stays, wishes, steps=steps, history=history, greedy=greedy, seed=seed), out
    )


def world_value(
    name: str,
    model: Location | None = None,
    *,
    stays: int = 2000,
    goals: Mapping[str, float] | None = None,
    goal_rule: str | None = None,
    greedy: bool = False,
    seed: int = 0,
    device: str = "auto",
) -> pd.DataFrame:
    """True survival in a simulated world, under its clinicians and under a policy, on the same patients."""
    from wardround.sepsis.models.storage import load_policy
    from wardround.worlds.hospital.truth import Prescriber, true_survival

    require_one_of("world", name, ["hospital"])
    if model is None:
        if goals or goal_rule or greedy:
            raise WardroundError("The clinicians cannot be steered. Give a model, or leave those options out.")
        return true_survival({}, stays, seed)
    prescriber = Prescriber.of(load_policy(Path(model), device), goals, goal_rule, greedy=greedy)
    return true_survival({Path(model).resolve().name: prescriber}, stays, seed)


def _check_result_file(out: Location | None, data: TableLike) -> None:
    if out is None:
        return
    if Path(out).suffix.lower() != ".csv":
        raise WardroundError(f"{out} would be a CSV file. Give it a name that ends in .csv.")
    if isinstance(data, str | Path) and Path(out).resolve() == Path(data).resolve():
        raise WardroundError(f"{out} is the input, which would be lost. Choose another name for the output.")


def _saved(table: pd.DataFrame, out: Location | None) -> pd.DataFrame:
    from wardround.files.outputs import write_csv

    if out is not None:
        write_csv(table, Path(out))
    return table
