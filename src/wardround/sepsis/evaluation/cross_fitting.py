"""The clinicians' model and each policy's Q, always fitted on other people than those whom they score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wardround.arrays import Flags, Floats, Indices
from wardround.files.errors import WardroundError
from wardround.files.progress import progress_bar
from wardround.learning.batching import Windows
from wardround.learning.split import places_of
from wardround.learning.training import seeded
from wardround.sepsis.evaluation.behaviour import clinicians_chances
from wardround.sepsis.evaluation.estimators import Episodes
from wardround.sepsis.evaluation.fitted_q import fitted_q, learn_features
from wardround.sepsis.evaluation.logs import Logs
from wardround.sepsis.evaluation.row_fitting import Rows
from wardround.sepsis.trajectories.returns import ended_badly

FEWEST_PEOPLE = 4
_CHECKED_EVERY = 8
_MOST_CELLS = 20_000_000


@dataclass(frozen=True)
class _Fold:
    is_scored: Flags
    clinicians: Floats
    features: Tensor


def require_people(table: str, count: int) -> None:
    if count < FEWEST_PEOPLE:
        raise WardroundError(
            f"{table} has {count} test patients with a decision to score. It takes {FEWEST_PEOPLE} to try the "
            "evaluation, and hundreds for a verdict."
        )


class CrossFit:
    """Everything that does not depend on the policy. `is_scored_row` has a flag for each of the table's rows."""

    def __init__(self, logs: Logs, is_scored_row: Flags, seed: int) -> None:
        is_scored = is_scored_row[logs.rows[logs.stays.first]]
        self.logs, self.stays, self.seed = logs, logs.stays[is_scored], seed
        self.rows, undecided = self.stays.rows, logs.undecided[is_scored_row[logs.undecided]]
        self.first_rows = pd.concat([logs.first_rows[is_scored], logs.table.rows.iloc[undecided]])
        """Of each scored stay: those with a decision, and then those that ended in their first step."""
        self.undecided_returns = logs.returns_of(undecided)
        people = logs.first_rows["patient_id"]
        require_people(logs.table.name, people[is_scored].nunique())
        if len(self.stays) * self.stays.length.max() > _MOST_CELLS:
            raise WardroundError(
                f"{logs.table.name} has {len(self.stays):,} stays to score, of up to {self.stays.length.max():,} "
                f"steps. The two multiplied may be {_MOST_CELLS:,} at most. Score fewer, or use longer steps."
            )
        # Where most people are scored, two folds would leave too few to learn from.
        folds = 4 if is_scored.mean() > 0.5 else 2
        fold_of = np.full(len(people), -1)
        fold_of[is_scored] = places_of(people[is_scored], seed) % folds
        self._folds = []
        with progress_bar("Modelling the clinicians and the outcomes", folds) as advance:
            for number in range(folds):
                advance(number, "")
                self._folds.append(self._fit(fold_of == number, seed))
        self.clinicians = np.full((len(logs.rows), logs.treatments.count), np.nan)
        for fold in self._folds:
            self.clinicians[fold.is_scored] = fold.clinicians[fold.is_scored]

    def _fit(self, is_scored: Flags, seed: int) -> _Fold:
        logs, is_checked = self.logs, np.zeros(len(is_scored), bool)
        is_checked[~is_scored] = places_of(logs.first_rows["patient_id"][~is_scored], seed + 1) % _CHECKED_EVERY == 0
        rows = Rows(logs.stays[~is_scored & ~is_checked].rows, logs.stays[is_checked].rows, seed)
        histories = logs.histories(logs.per_decision(~is_scored))
        with seeded(seed, torch.device("cpu")):
            clinicians = clinicians_chances(histories, logs.action, logs.treatments.count, rows)
            features = learn_features(logs, histories, rows)
        return _Fold(logs.per_decision(is_scored), clinicians, features)

    def episodes(self, policy: Floats | None) -> Episodes:
        """The scored stays, under a policy with a row for each decision, or else under the clinicians' model.

        Q learns from no stay that has a row of NaN, so a table of probabilities may leave out unscored stays.
        """
        logs, q = self.logs, np.zeros(self.clinicians.shape)
        for fold in self._folds:
            chances = fold.clinicians if policy is None else policy
            is_unusable = np.logical_or.reduceat(np.isnan(chances[:, 0]) | fold.is_scored, logs.stays.first)
            taught, scored = logs.stays[~is_unusable].rows, np.flatnonzero(fold.is_scored)
            q[scored] = fitted_q(logs, fold.features, fold.clinicians, chances, taught, scored)
        rows, actions = self.rows, logs.action[self.rows]
        chances = self.clinicians if policy is None else policy
        with np.errstate(divide="ignore"):
            log_ratio = np.log(chances[rows, actions] / self.clinicians[rows, actions])
        parts = log_ratio, logs.reward[rows], q[rows, actions], (q[rows] * chances[rows]).sum(axis=1)
        log_ratio, reward, q, v = (_by_stay(part, self.stays) for part in parts)
        return Episodes(log_ratio, reward, q, v)

    @property
    def actions(self) -> Indices:
        return self.logs.action[self.rows]

    @property
    def is_bad(self) -> Flags:
        return ended_badly(self.logs.table)[self.logs.rows[self.stays.first]]


def _by_stay(values: Floats, stays: Windows) -> Floats:
    table = np.zeros((len(stays), int(stays.length.max())))
    table[np.repeat(np.arange(len(stays)), stays.length), stays.positions] = values
    return table
