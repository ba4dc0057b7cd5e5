"""Every world by name: its logs, and the true value of any policy in it."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from wardround.arrays import Floats
from wardround.files.errors import WardroundError
from wardround.files.folders import stored_folder
from wardround.files.outputs import write_table
from wardround.files.settings import Settings
from wardround.sepsis.cohort.settings import CohortSettings
from wardround.sepsis.evaluation.candidates import CLINICIANS, Candidate
from wardround.sepsis.trajectories.reading import WORLD_LOGS, read_for_training
from wardround.sepsis.trajectories.table import Trajectories
from wardround.sepsis.trajectories.treatments import Doses, Numbered
from wardround.worlds.hospital import truth as hospital
from wardround.worlds.icu_sepsis import icu_sepsis
from wardround.worlds.oberst_sontag import oberst_sontag
from wardround.worlds.tabular import TabularWorld

WorldName = Literal["hospital", "icu-sepsis", "oberst-sontag"]
WORLD_NAMES: tuple[WorldName, ...] = ("hospital", "icu-sepsis", "oberst-sontag")
_TABULAR = {"icu-sepsis": icu_sepsis, "oberst-sontag": oberst_sontag}
_MOST_TABULAR_STAYS, _STAYS_FOR_DOSES = 250_000, 1000
_Z95 = 1.96
FRESH_PATIENTS = 2**40
"""Added to a seed, it is far from any that logs were made with, so that a policy treats patients whom it never met."""
# What a cohort of the hospital must share with `hospital.treat`, for its truth to be about the same question.
_SAME_QUESTION = ("outcome", "window", "step_hours", "max_steps")


class World(Settings):
    world: WorldName
    skill: float | None = Field(default=None, ge=0, le=1)
    """How often the clinicians take the optimal action. Default: as published."""
    hide_confounder: bool = False

    @model_validator(mode="after")
    def _has_the_option(self) -> Self:
        if self.skill is not None and self.world == "hospital":
            raise ValueError("the hospital's optimal action is unknown, so its clinicians take no skill")
        if self.hide_confounder and self.world != "oberst-sontag":
            raise ValueError("only oberst-sontag has a confounder to hide")
        return self

    @classmethod
    def behind(cls, table: Trajectories) -> Self | None:
        """The world that a table's folder says it came from."""
        if "world" in table.cohort:
            return cls.gather({name: table.cohort[name] for name in cls.model_fields})
        usual = CohortSettings().model_dump()
        if table.cohort.get("synthetic") and all(table.cohort[name] == usual[name] for name in _SAME_QUESTION):
            return cls(world="hospital")
        return None

    @property
    def tabular(self) -> TabularWorld | None:
        return _TABULAR[self.world]() if self.world in _TABULAR else None

    def logs(self, stays: int, seed: int) -> pd.DataFrame:
        self._check(stays, seed)
        if not (world := self.tabular):
            return hospital.logs(stays, seed)
        table = world.table(world.episodes(world.clinicians(self.skill), stays, seed))
        return table.drop(columns=list(world.confounders)) if self.hide_confounder else table

    def write_logs(self, logs: pd.DataFrame, out: Path) -> None:
        """As a file; or as a folder, which tells a study where to find the truth."""
        if out.suffix.lower() in (".csv", ".parquet"):
            return write_table(logs, out)
        with stored_folder(out, WORLD_LOGS) as draft:
            write_table(logs, draft.path / "steps.parquet")
            cohort = {} if self.tabular else CohortSettings().model_dump(mode="json")
            draft.manifest = {"synthetic": True, "settings": cohort | self.model_dump()}
        return None

    def outcomes(self, policy: Candidate | None, stays: int, seed: int, doses: Doses | None = None) -> Floats:
        """A figure for each simulated stay, whose mean is the true value of the policy, or of the clinicians."""
        self._check(stays, seed)
        world = self.tabular
        if policy is None and world:
            return np.full(stays, world.exact_value(world.clinicians(self.skill)))
        if policy is None:
            return hospital.survival(None, None, stays, seed)
        own = policy.model.encoding.treatments if policy.model else None
        if policy.is_table or isinstance(own, Doses if world else Numbered):
            raise WardroundError(
                f"{policy.name} cannot treat the patients of {self.world}. "
                "Give a model that learnt from this world's logs, or a Python file."
            )
        if world:
            return world.value_samples(partial(_all_actions, policy, world.actions), stays, seed)
        doses = own if isinstance(own, Doses) else doses or self._usual_doses
        return hospital.survival(partial(_all_actions, policy, Doses.count), doses, stays, seed)

    def landmarks(self, stays: int) -> dict[str, Floats]:
        """As `outcomes`, for acting at random and at best, where those are known."""
        if not (world := self.tabular):
            return {}
        random = np.full((len(world.start), world.actions), 1 / world.actions)
        policies = {"random": random, "optimal": world.clinicians(1)}
        return {name: np.full(stays, world.exact_value(policy)) for name, policy in policies.items()}

    @cached_property
    def _usual_doses(self) -> Doses:
        return Doses.fit(read_for_training(self.logs(_STAYS_FOR_DOSES, 0)), None, None)

    def _check(self, stays: int, seed: int) -> None:
        most = _MOST_TABULAR_STAYS if self.world in _TABULAR else hospital.MOST_STAYS
        if not 2 <= stays <= most or seed < 0:
            raise WardroundError(f"The world '{self.world}' takes 2 to {most:,} stays, and a seed from 0.")


def true_values(outcomes: Mapping[str, Floats]) -> pd.DataFrame:
    """Each one's value, and its gain over the clinicians on the same patients, with 95% intervals."""
    rows = [(name, *_mean(each), *_mean(each - outcomes[CLINICIANS])) for name, each in outcomes.items()]
    return pd.DataFrame(rows, columns=["policy", "value", "low", "high", "gain", "gain_low", "gain_high"])


def _mean(values: Floats) -> tuple[float, float, float]:
    mean, error = values.mean(), _Z95 * values.std(ddof=1) / np.sqrt(len(values))
    return mean, max(mean - error, min(values.min(), mean)), min(mean + error, max(values.max(), mean))


def _all_actions(policy: Candidate, count: int, table: pd.DataFrame) -> Floats:
    chances = policy.chances(table)
    if chances.shape[1] > count:
        raise WardroundError(f"{policy.name} has {chances.shape[1]} actions, and this world only {count}.")
    return np.pad(chances, ((0, 0), (0, count - chances.shape[1])))
