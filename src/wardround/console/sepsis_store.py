"""A sepsis study, opened: its patients, its models, and what its training data can vouch for."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from wardround.clinical.bands import Floats
from wardround.clinical.variables import label_of
from wardround.console.common import NotFoundError
from wardround.console.folders import StudyFolder
from wardround.files.errors import require_one_of
from wardround.files.tables import Table
from wardround.sepsis.models.storage import load_policy, load_predictor
from wardround.sepsis.policies.policy import Policy
from wardround.sepsis.trajectories.table import Trajectories, measured_flags, read_for_model

_RARE_SHARE, _RARE_COUNT = 0.01, 5


class SepsisStore:
    def __init__(self, study: StudyFolder, device: str) -> None:
        self.manifest, paths = study.manifest, dict(study.manifest["models"])
        self.predictor = load_predictor(study.inside(paths.pop("predictor")), device)
        self.policies = {name: load_policy(study.inside(path), device) for name, path in paths.items()}
        self.treatments = self.predictor.encoding.treatments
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
        self._everyone = Trajectories("The study", steps, labels, (), acuities, {})
        self._place = {stay: place for place, stay in enumerate(self.stays["stay_id"])}

        is_training = (steps["split"] == "train").to_numpy()
        now = self._everyone.values(acuities)
        moves = np.stack([now, self._everyone.following(now)], axis=2)[is_training]
        self._moves: dict[str, dict[Any, int]] = {
            name: pd.DataFrame(moves[:, at]).value_counts().to_dict() for at, name in enumerate(acuities)
        }
        taken = np.bincount(self.treatments.actions(self._everyone)[is_training], minlength=self.treatments.count + 1)
        self._action_shares = taken[:-1] / taken[:-1].sum()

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
        read = read_for_model(table, self.columns, self.treatments.columns)
        rows = read.rows.join(measured_flags(table).filter([f"measured_{name}" for name in self.columns]))
        return replace(read, rows=rows)

    def doubts_of_goals(self, policy: Policy, now: Floats, goals: Floats, fixed: set[str]) -> list[str]:
        """Of the goals that the user set."""
        doubts = []
        for organ, score, goal in zip(policy.encoding.organs, now, goals, strict=True):
            if organ.name in fixed and organ.levels and organ.saw(goal) and not np.isnan(score):
                moves = self._moves[organ.column.name]
                seen, chances = moves.get((score, goal), 0), sum(n for (start, _), n in moves.items() if start == score)
                if seen < max(_RARE_COUNT, _RARE_SHARE * chances):
                    doubts.append(
                        f"The {organ.name} score went from {score:g} to {goal:g} in one step in {seen:,} of "
                        f"{chances:,} training steps, so the dose for that goal is a guess."
                    )
        return doubts

    def doubts_of_patient(self, policy: Policy, stay: Trajectories) -> list[str]:
        state, values = policy.encoding.state, stay.values(policy.encoding.state_names)[-1]
        pairs = list(zip(state, values, strict=True))
        beyond = [
            f"{label_of(each.name)} {round(value, 2):,g}"
            for each, value in pairs
            if value < each.low or value > each.high
        ]
        lacking = [label_of(each.name) for each, value in pairs if np.isnan(value) and not each.is_ever_unknown]
        return [
            f"{words}: {', '.join(names)}."
            for words, names in (
                ("Beyond any training patient", beyond),
                ("Unknown here, but never in training", lacking),
            )
            if names
        ]

    def doubts_of_dose(self, action: int, usual: Floats | None) -> list[str]:
        """`usual` is what cloning expects of the clinicians for this patient, if the study has it."""
        shares = {
            "patients like this one": 1 if usual is None else usual[action],
            "anyone": self._action_shares[action],
        }
        return [
            f"Clinicians gave this dose to {whom} under {_RARE_SHARE:.0%} of the time, so the records say little of it."
            for whom, share in shares.items()
            if share < _RARE_SHARE
        ][:1]

    def usual(self, stay: Trajectories) -> Floats | None:
        return last_chances(self.policies["bc"], stay, None) if "bc" in self.policies else None


def last_chances(policy: Policy, stay: Trajectories, goals: dict[str, float] | None) -> Floats:
    chances: Floats = policy.chances(stay, policy.goals_of_rows(stay, policy.goals(goals, None)))[-1]
    return chances
