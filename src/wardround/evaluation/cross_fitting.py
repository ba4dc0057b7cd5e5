"""The propensity model and each policy's outcome model, always fitted on other people than those whom they score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wardround.arrays import Flags, Floats, Indices
from wardround.evaluation.estimators.episodes import Episodes
from wardround.evaluation.logs import Logs
from wardround.evaluation.nuisance.choice import NuisanceModels
from wardround.evaluation.nuisance.histories import histories
from wardround.evaluation.nuisance.outcome import fitted_q, learn_features, users_fitted_q
from wardround.evaluation.nuisance.propensity import fit_propensities, users_propensities
from wardround.files.errors import WardroundError
from wardround.files.progress import progress_bar
from wardround.learning.batching import Windows
from wardround.learning.rows import Rows
from wardround.learning.split import places_of
from wardround.learning.training import seeded
from wardround.trajectories.returns import ended_badly

FEWEST_PEOPLE = 4
_VALIDATING_EVERY = 8
_MOST_CELLS = 20_000_000


@dataclass(frozen=True)
class _Fold:
    is_scored: Flags
    propensities: Floats
    features: Tensor


def require_people(table: str, count: int) -> None:
    if count < FEWEST_PEOPLE:
        raise WardroundError(
            f"{table} has {count} test patients with a decision to score. It takes {FEWEST_PEOPLE} to try the "
            "evaluation, and hundreds for a verdict."
        )


class CrossFit:
    """Everything that does not depend on the policy. `is_scored_row` has a flag for each of the table's rows."""

    def __init__(self, logs: Logs, is_scored_row: Flags, seed: int, models: NuisanceModels | None = None) -> None:
        is_scored, self.models = is_scored_row[logs.rows[logs.stays.first]], models or NuisanceModels()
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
        with progress_bar("Fitting the propensity and outcome models", folds) as advance:
            for number in range(folds):
                advance(number, "")
                self._folds.append(self._fit(fold_of == number, seed))
        self.propensities = np.full((len(logs.rows), logs.action_space.count), np.nan)
        for fold in self._folds:
            self.propensities[fold.is_scored] = fold.propensities[fold.is_scored]

    def _fit(self, is_scored: Flags, seed: int) -> _Fold:
        logs, validates = self.logs, np.zeros(len(is_scored), bool)
        validates[~is_scored] = places_of(logs.first_rows["patient_id"][~is_scored], seed + 1) % _VALIDATING_EVERY == 0
        rows = Rows(logs.stays[~is_scored & ~validates].rows, logs.stays[validates].rows)
        known, count = histories(logs, logs.per_decision(~is_scored)), logs.action_space.count
        with seeded(seed, torch.device("cpu")):
            if (classifier := self.models.unfitted("propensity_model", seed)) is None:
                propensities = fit_propensities(known, logs.action, count, rows, seed)
            else:
                propensities = users_propensities(classifier, known, logs.action, count, rows)
            features = learn_features(logs, known, rows, seed) if self.models.outcome_model is None else known.whole
        return _Fold(logs.per_decision(is_scored), propensities, features)

    def episodes(self, policy: Floats | None) -> Episodes:
        """The scored stays, under a policy with a row for each decision, or else under the fitted behaviour policy.

        Q learns from no stay that has a row of NaN, so a table of probabilities may leave out unscored stays.
        """
        logs, q = self.logs, np.zeros(self.propensities.shape)
        for fold in self._folds:
            probabilities = fold.propensities if policy is None else policy
            is_unusable = np.logical_or.reduceat(np.isnan(probabilities[:, 0]) | fold.is_scored, logs.stays.first)
            train, scored = logs.stays[~is_unusable].rows, np.flatnonzero(fold.is_scored)
            if (regressor := self.models.unfitted("outcome_model", self.seed)) is None:
                q[scored] = fitted_q(logs, fold.features, fold.propensities, probabilities, train, scored)
            else:
                q[scored] = users_fitted_q(regressor, logs, fold.features, probabilities, train, scored)
        rows, actions = self.rows, logs.action[self.rows]
        probabilities = self.propensities if policy is None else policy
        with np.errstate(divide="ignore"):
            log_ratio = np.log(probabilities[rows, actions] / self.propensities[rows, actions])
        parts = log_ratio, logs.reward[rows], q[rows, actions], (q[rows] * probabilities[rows]).sum(axis=1)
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
