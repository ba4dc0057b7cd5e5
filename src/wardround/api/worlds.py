"""The `world` commands as functions."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from wardround.api.results import Location
from wardround.files.errors import WardroundError, require_one_of

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    import pandas as pd

    from wardround.sepsis.evaluation.candidates import PolicyLike


def world_logs(
    name: str,
    out: Location | None = None,
    *,
    stays: int = 2000,
    skill: float | None = None,
    hide_confounder: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """What a simulated world's clinicians did, as a table. `out` is a folder, or a CSV or Parquet file."""
    from wardround.worlds import linked
    from wardround.worlds.catalogue import WORLD_NAMES, World

    if require_one_of("world", name, (*WORLD_NAMES, linked.NAME)) == linked.NAME:
        if skill is not None or hide_confounder:
            raise WardroundError(f"The world '{name}' has no skill and no confounder. Leave those options out.")
        encounters = linked.linked_encounters(stays, seed)
        if out is not None:
            encounters.write(Path(out))
        return encounters.codes
    options = {"skill": skill, "hide_confounder": hide_confounder}
    world = World.gather({"world": name, **options})
    logs = world.logs(stays, seed)
    if out is not None:
        world.write_logs(logs, Path(out))
    return logs


def world_value(
    name: str,
    model: PolicyLike | Sequence[PolicyLike] | Mapping[str, PolicyLike] | None = None,
    *,
    stays: int = 2000,
    skill: float | None = None,
    goals: Mapping[str, float] | None = None,
    goal_rule: str | None = None,
    greedy: bool = False,
    seed: int = 0,
    device: str = "auto",
) -> pd.DataFrame:
    """The true value of a simulated world's clinicians, and of one or more policies on the same patients."""
    from wardround.sepsis.evaluation.candidates import CLINICIANS, open_candidates
    from wardround.worlds.catalogue import FRESH_PATIENTS, WORLD_NAMES, World, true_values

    world = World.gather({"world": require_one_of("world", name, WORLD_NAMES), "skill": skill})
    if model is None and (goals or goal_rule or greedy):
        raise WardroundError("The clinicians cannot be steered. Give a model, or leave those options out.")
    policies = [] if model is None else open_candidates(model, goals, goal_rule, greedy, device)[0]
    seed = seed + FRESH_PATIENTS if seed >= 0 else seed
    usual = {CLINICIANS: world.outcomes(None, stays, seed)}
    others = {each.name: world.outcomes(each, stays, seed) for each in policies}
    return true_values(usual | (others or world.landmarks(stays)))
