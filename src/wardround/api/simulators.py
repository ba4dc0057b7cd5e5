"""The `world` commands as functions."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from wardround.api.results import Location
from wardround.files.errors import WardroundError, require_one_of

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    import pandas as pd

    from wardround.evaluation.targets.target_policy import PolicyLike


def world_logs(
    name: str,
    out: Location | None = None,
    *,
    stays: int = 2000,
    skill: float | None = None,
    hide_confounder: bool = False,
    placebo: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """What a simulator's clinicians did, as a table. `out` is a folder, or a CSV or Parquet file."""
    from wardround.simulators import linked
    from wardround.simulators.catalogue import SIMULATOR_NAMES, Simulator

    if require_one_of("simulator", name, (*SIMULATOR_NAMES, linked.NAME)) == linked.NAME:
        if skill is not None or hide_confounder or placebo:
            raise WardroundError(
                f"The simulator '{name}' has no skill, confounder or placebo. Leave those options out."
            )
        encounters = linked.linked_encounters(stays, seed)
        if out is not None:
            encounters.write(Path(out))
        return encounters.codes
    options = {"skill": skill, "hide_confounder": hide_confounder, "placebo": placebo}
    simulator = Simulator.gather({"world": name, **options})
    logs = simulator.logs(stays, seed)
    if out is not None:
        simulator.write_logs(logs, Path(out))
    return logs


def world_value(
    name: str,
    model: PolicyLike | Sequence[PolicyLike] | Mapping[str, PolicyLike] | None = None,
    *,
    stays: int = 2000,
    skill: float | None = None,
    placebo: bool = False,
    goals: Mapping[str, float] | None = None,
    goal_rule: str | None = None,
    greedy: bool = False,
    seed: int = 0,
    device: str = "auto",
) -> pd.DataFrame:
    """The true value of a simulator's clinicians, and of one or more policies on the same patients."""
    from wardround.evaluation.targets.target_policy import CLINICIANS, open_targets
    from wardround.simulators.catalogue import FRESH_PATIENTS, SIMULATOR_NAMES, Simulator, true_values

    simulator = Simulator.gather(
        {"world": require_one_of("simulator", name, SIMULATOR_NAMES), "skill": skill, "placebo": placebo}
    )
    if model is None and (goals or goal_rule or greedy):
        raise WardroundError("The clinicians cannot be steered. Give a model, or leave those options out.")
    policies = [] if model is None else open_targets(model, goals, goal_rule, greedy, device)[0]
    seed = seed + FRESH_PATIENTS if seed >= 0 else seed
    usual = {CLINICIANS: simulator.outcomes(None, stays, seed)}
    others = {each.name: simulator.outcomes(each, stays, seed) for each in policies}
    return true_values(usual | (others or simulator.reference_values(stays)))
