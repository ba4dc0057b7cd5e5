"""A sepsis study, opened: its patients, its models, and what its training data held."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.console.folders import StudyFolder
from wardround.console.shapes import NotFoundError
from wardround.files.errors import require_one_of
from wardround.files.tables import Table
from wardround.policies.policy import Policy
from wardround.policies.storage import load_policy, load_predictor
from wardround.trajectories.reading import measured_flags
from wardround.trajectories.table import Trajectories


class SepsisStore:
    def __init__(self, study: StudyFolder, device: str) -> None:
        self.manifest, paths = study.manifest, dict(study.manifest["models"])
        self.predictor = load_predictor(study.inside(paths.pop("predictor")), device)
        self.policies = {name: load_policy(study.inside(path), device) for name, path in paths.items()}
        self.action_space = self.predictor.action_space
        self.verdicts = study.table("verdicts.csv").set_index("policy")
        self.stays, steps, bands = (
            study.table(f"results/console/{name}.parquet") for name in ("stays", "steps", "bands")
        )
        self.bands = {end: bands.pivot_table(end, "horizon", "variable") for end in ("low", "high")}
        self.is_survival, self.has_saps2 = "died" in steps, "saps2" in steps
        self.columns = list(
            dict.fromkeys(name for each in (*self.policies.values(), self.predictor) for name in each.columns)
        )
        acuities = tuple(name for name in steps.columns if name.startswith("acuity_"))
        # In one block, and with plain names, pandas picks a few columns several times faster.
        steps = steps.copy().set_axis(steps.columns.astype(object), axis=1)
        labels = steps[["stay_id", "step"]]
        self._everyone = Trajectories("The study", steps, labels, (), acuities, self.action_space.columns, {})
        self._place = {stay: place for place, stay in enumerate(self.stays["stay_id"])}

        is_training = (steps["split"] == "train").to_numpy()
        now = self._everyone.values(acuities)
        transitions = np.stack([now, self._everyone.following(now)], axis=2)[is_training]
        self.transitions: dict[str, dict[Any, int]] = {
            name: pd.DataFrame(transitions[:, at]).value_counts().to_dict() for at, name in enumerate(acuities)
        }
        taken = np.bincount(
            self.action_space.actions(self._everyone.rows)[is_training], minlength=self.action_space.count + 1
        )
        self.action_shares = taken[:-1] / taken[:-1].sum()

    def policy(self, name: str | None) -> Policy:
        return self.policies[require_one_of("policy", name or next(iter(self.policies)), self.policies)]

    def stay(self, stay_id: str) -> Trajectories:
        if (place := self._place.get(stay_id)) is None:
            raise NotFoundError(f"This study has no stay '{stay_id}'.")
        stays = self._everyone.stays
        return self._everyone.take(stays.first[place] + np.arange(stays.length[place]))

    def listing(self, stay_id: str) -> "pd.Series[float]":
        return self.stays.iloc[self._place[stay_id]]

    def read(self, table: Table) -> Trajectories:
        """New patients, with the flags that tell measured values from held ones."""
        read = self.predictor.read_unchecked(table, self.columns)
        self.predictor.check(read)
        rows = read.rows.join(measured_flags(table).filter([f"measured_{name}" for name in self.columns]))
        return replace(read, rows=rows)

    def usual(self, stay: Trajectories) -> Floats | None:
        """What cloning expects of the clinicians in the stay's last row, if the study has it."""
        cloning = self.policies.get("bc")
        return cloning.probabilities_of(cloning.goals(), stay)[-1] if cloning else None
