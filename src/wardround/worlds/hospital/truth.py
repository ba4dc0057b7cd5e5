"""A policy's true survival, found by letting it treat fresh septic patients."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from wardround.clinical.bands import Floats
from wardround.files.errors import WardroundError
from wardround.files.progress import progress_bar
from wardround.sepsis.cohort.settings import CohortSettings
from wardround.sepsis.cohort.states import states
from wardround.sepsis.cohort.timeline import Timeline, floats
from wardround.sepsis.policies.sampling import draw_actions
from wardround.sepsis.policies.transformer import Policy
from wardround.sepsis.trajectories.treatments import Doses
from wardround.worlds.hospital.ward import DECISIONS, Ward

MOST_STAYS = 20_000
_Z95 = 1.96


@dataclass(frozen=True)
class Prescriber:
    """A policy as the hospital needs it: chances for a trajectory table, and the doses that its actions mean."""

    probabilities: Callable[[pd.DataFrame], Floats]
    doses: Doses
    greedy: bool = False

    @classmethod
    def of(
        cls,
        policy: Policy,
        goals: Mapping[str, float] | None = None,
        rule: str | None = None,
        *,
        greedy: bool = False,
    ) -> Self:
        if not isinstance(doses := policy.encoding.treatments, Doses):
            raise WardroundError("The hospital needs a policy that was trained on fluid_ml and vasopressor.")
        return cls(partial(policy.probabilities, goals=goals, goal_rule=rule), doses, greedy)


def treat(prescriber: Prescriber, stays: int, seed: int) -> tuple[Ward, pd.DataFrame]:
    """The ward after the policy has treated everyone, and the table that the policy saw.

    Its states come from the cohort's own code, so they are what a cohort built from this ward would hold.
    """
    ward, luck = Ward(stays, seed, septic_only=True), np.random.default_rng([seed, 1])
    table = pd.DataFrame()
    with progress_bar("Simulating", DECISIONS) as advance:
        for step in range(DECISIONS):
            advance(step, "")
            if not len(here := np.flatnonzero(ward.in_icu)):
                break
            timeline = Timeline(ward.records())
            moments = (floats(timeline.stays["entered"]) + ward.now - ward.arrival)[here]
            rows = states(timeline, moments, CohortSettings())
            rows = rows.assign(stay_id=ward.stay_ids[here], step=step, fluid_ml=np.nan, vasopressor=np.nan)
            table = pd.concat([table, rows], ignore_index=True)
            chances = prescriber.probabilities(table[table["stay_id"].isin(rows["stay_id"])])[-len(here) :]
            actions = draw_actions(chances, None if prescriber.greedy else luck.random(stays)[here])

            given = np.zeros((stays, 2))
            given[here] = prescriber.doses.describe(actions)[["typical_fluid_ml", "typical_vasopressor"]]
            table.loc[table["step"] == step, ["fluid_ml", "vasopressor"]] = given[here]
            ward.treat(*given.T)
    return ward, table


def true_survival(prescribers: dict[str, Prescriber], stays: int, seed: int) -> pd.DataFrame:
    """Survival under the clinicians and under each policy, on the same patients, with 95% intervals."""
    if not 2 <= stays <= MOST_STAYS or seed < 0:
        raise WardroundError(f"The hospital takes 2 to {MOST_STAYS:,} stays, and a seed from 0.")
    usual = Ward(stays, seed, septic_only=True)
    usual.run_by_clinicians()
    wards = [
        ("clinicians", usual),
        *((name, treat(each, stays, seed)[0]) for name, each in prescribers.items()),
    ]
    rows = [
        (name, *_with_interval(1.0 - ward.died, 0), *_with_interval(usual.died.astype(float) - ward.died, -1))
        for name, ward in wards
    ]
    return pd.DataFrame(rows, columns=["policy", "value", "low", "high", "gain", "gain_low", "gain_high"])


def _with_interval(values: Floats, lowest: float) -> tuple[float, float, float]:
    mean, error = values.mean(), _Z95 * values.std(ddof=1) / np.sqrt(len(values))
    return mean, max(mean - error, lowest), min(mean + error, 1)
