"""The stays of a rollout, as they grow."""

import numpy as np
import pandas as pd

from wardround.arrays import Floats, Indices
from wardround.policies.predictor import Predictor
from wardround.trajectories.categories import with_text
from wardround.trajectories.scoring import SCORE_INPUTS, score_rows
from wardround.trajectories.table import Trajectories


class RolloutStates:
    """Logged and then predicted values in clinical units, each as [stays, steps]."""

    def __init__(self, known: Trajectories, predictor: Predictor, steps: int) -> None:
        self._predicted, self._is_scored = predictor.columns, predictor.can_score
        scores = score_rows(known.rows, known.stays.positions) if self._is_scored else {}
        names = list(dict.fromkeys([*scores, *self._predicted]))
        given = [name for name in names if name in known.rows]
        so_far = scores | dict(zip(given, known.values(given).T, strict=True))
        to_come = np.full((len(known.stays), steps), np.nan)
        self._values = {name: np.hstack([so_far[name].reshape(len(known.stays), -1), to_come]) for name in names}
        self._stays, self._ids = len(known.stays), known.labels["stay_id"].unique()
        self.action_space, self._categories = predictor.action_space, predictor.encoding.categories
        logged = known.values(self.action_space.columns).reshape(self._stays, -1, len(self.action_space.columns))
        self._given = np.pad(logged[:, :-1], ((0, 0), (0, steps + 1), (0, 0)), constant_values=np.nan)

    def at(self, step: int, names: list[str]) -> Floats:
        return np.reshape([self._values[name][:, step] for name in names], (len(names), self._stays)).T

    def table(self, step: int) -> pd.DataFrame:
        """The stays up to a step that awaits its treatment, as a trajectory table."""
        given = dict(zip(self.action_space.columns, np.moveaxis(self._given, 2, 0), strict=True))
        labels = {"stay_id": np.repeat(self._ids, step + 1), "step": np.tile(np.arange(step + 1), self._stays)}
        columns = {name: values[:, : step + 1].ravel() for name, values in (self._values | given).items()}
        return with_text(pd.DataFrame(labels | columns), self._categories)

    def extend(self, step: int, actions: Indices, state: Floats) -> None:
        self.last_actions, self._given[:, step - 1] = actions, self.action_space.doses(actions)
        for name, values in zip(self._predicted, state.T, strict=True):
            self._values[name][:, step] = values
        if self._is_scored:
            so_far = {name: self._values[name][:, : step + 1].ravel() for name in SCORE_INPUTS}
            for name, values in score_rows(so_far, np.tile(np.arange(step + 1), self._stays)).items():
                self._values[name][:, step] = values[step :: step + 1]

    def since(self, step: int) -> pd.DataFrame:
        columns = {name: values[:, step:].ravel() for name, values in self._values.items()}
        return with_text(pd.DataFrame(columns), self._categories)
