"""Each stay's figure under a strategy, from outcome models that are fitted on other people."""

from functools import partial

import numpy as np

from wardround.arrays import Flags, Floats, Indices
from wardround.evaluation.nuisance.choice import NuisanceModels
from wardround.evaluation.trials.arms import Arm
from wardround.evaluation.trials.participants import FOLDS, Participants
from wardround.evaluation.trials.sequential import Step, sdr
from wardround.evaluation.trials.super_learner import classify, regress

_LEAST_CHANCE_OF_BEING_KNOWN, _MOST_INTERACTIONS = 0.05, 120


class Outcomes:
    def __init__(self, people: Participants, observed: Floats, models: NuisanceModels) -> None:
        """`observed` is NaN where a stay's outcome is unknown."""
        self._people, self._models, self.is_known = people, models, ~np.isnan(observed)
        self._observed, self._range = np.nan_to_num(observed), (np.nanmin(observed), np.nanmax(observed))
        self.usual_care = observed if self.is_known.all() else self._completed()
        """With unknown outcomes filled in, such that its mean is right if they are missing at random."""

    def under(self, arm: Arm) -> Floats:
        people, figures = self._people, np.zeros(self._people.count)
        history = people.history(arm.rows)
        logged, assigned = (
            np.hstack([history, self._treatment(arm.rows, each)]) for each in (arm.logged, arm.assigned)
        )
        for fold in range(FOLDS):
            steps = [
                Step(
                    arm.stay[at], arm.ratio[at], partial(self._regression, logged[at], assigned[at], arm.stay[at], fold)
                )
                for at in arm.steps
            ]
            figures[people.fold == fold] = sdr(self.usual_care, steps)[people.fold == fold]
        return figures

    def predicted_at(self, rows: Indices) -> Floats:
        """Each stay's outcome, from its history at one of its rows."""
        history, predicted = self._people.history(rows), np.zeros(len(rows))
        for is_in, fitted_on in self._folds(self.is_known):
            fit = regress(
                history[fitted_on],
                self._observed[fitted_on],
                self._people.person[fitted_on],
                *self._how("outcome_model"),
            )
            predicted[is_in] = fit(history[is_in])
        return predicted.clip(*self._range)

    def _regression(
        self, logged: Floats, assigned: Floats, stay: Indices, fold: int, z: Floats
    ) -> tuple[Floats, Floats]:
        others = self._people.fold[stay] != fold
        fit = regress(logged[others], z[others], self._people.person[stay[others]], *self._how("outcome_model"))
        return fit(logged).clip(*self._range), fit(assigned).clip(*self._range)

    def _treatment(self, rows: Indices, doses: Floats) -> Floats:
        """With its products with the state, where those are few enough for a linear model."""
        features, state = self._people.dose_features(doses), self._people.state(rows)
        if features.shape[1] * state.shape[1] > _MOST_INTERACTIONS:
            return features
        return np.hstack([features, (features[:, :, None] * state[:, None]).reshape(len(rows), -1)])

    def _completed(self) -> Floats:
        last, known = self._people.table.stays.ends, np.zeros(self._people.count)
        history, predicted = self._people.history(last), self.predicted_at(last)
        for is_in, others in self._folds(np.ones(len(last), bool)):
            fit = classify(
                history[others],
                self.is_known[others] * 1.0,
                self._people.person[others],
                *self._how("propensity_model"),
            )
            known[is_in] = fit(history[is_in])
        weight = self.is_known / known.clip(min=_LEAST_CHANCE_OF_BEING_KNOWN)
        return np.asarray(predicted + weight * (self._observed - predicted))

    def _folds(self, is_usable: Flags) -> list[tuple[Flags, Flags]]:
        return [
            (self._people.fold == fold, is_usable & (self._people.fold != fold))
            for fold in np.unique(self._people.fold)
        ]

    def _how(self, model: str) -> tuple[int, object]:
        return self._people.seed, self._models.unfitted(model, self._people.seed)
