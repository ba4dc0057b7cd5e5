"""Fitting the guided policy's critic: its values, and then a check on other patients."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from wardround.files.progress import progress_bar
from wardround.learning.batching import Windows
from wardround.learning.ridge import Stage, StagedRidge
from wardround.policies.algorithms.guided.critic import FULL_STRENGTH, LOWEST_LOGIT, Critic, Features
from wardround.policies.algorithms.guided.history import History

_SWEEPS, _ROWS_AT_ONCE = 25, 2048
_PARTLY_RIGHT, _PRIOR_ODDS = 0.25, 4


class Transitions(NamedTuple):
    """Whole stays, end to end."""

    stays: Windows
    history: History
    action: Tensor
    reward: Tensor
    """Less the mean return, at a stay's end, so that the discount favours neither short stays nor long ones."""
    discount: Tensor
    """0 at a stay's end."""


class CriticCheck(NamedTuple):
    """In standard errors: how well advantages agree with TD residuals, and how well they would if they were right."""

    found: float
    expected_if_right: float

    @property
    def weight(self) -> float:
        """From the odds that the advantages are partly right rather than noise. A few stays cannot shake it."""
        expected = _PARTLY_RIGHT * self.expected_if_right
        return math.exp(min(expected * (self.found - expected / 2) + math.log(_PRIOR_ODDS), 0))


class _Design:
    """The features of some transitions, which no sweep changes."""

    def __init__(self, critic: Critic, transitions: Transitions, limits: tuple[float, float]) -> None:
        self._critic, self._limits, self.transitions = critic, limits, transitions
        starts = range(0, len(transitions.action), _ROWS_AT_ONCE)
        parts = [critic.features(transitions.history.take(slice(at, at + _ROWS_AT_ONCE))) for at in starts]
        self.features = features = Features(*map(torch.cat, zip(*parts, strict=True)))
        rows, nearest = features.nearest.shape
        sparse = features.radial.numpy().ravel(), features.nearest.numpy().ravel(), np.arange(rows + 1) * nearest
        self._radial = csr_array(sparse, shape=(rows, len(critic.radial_basis.centres)))

    def products(self) -> Tensor:
        """[actions, features, features]"""
        (actions, width), radial, features = self._critic.weights.shape, self._critic.radial, self.features
        products, dense = torch.zeros(actions, width, width), np.r_[: radial.start, width - 1]
        for action, product in enumerate(products):
            rows = np.flatnonzero(self.transitions.action == action)
            x = torch.cat([features.fourier[rows], features.relative_propensity[rows, action, None]], dim=1)
            sparse = self._radial[rows]
            product[np.ix_(dense, dense)] = x.T @ x
            product[radial, dense] = torch.from_numpy(sparse.T @ x.numpy())
            product[dense, radial] = product[radial, dense].T
            product[radial, radial] = torch.from_numpy((sparse.T @ sparse).toarray())
        return products

    def moments(self, target_q: Tensor) -> Tensor:
        """[actions, features]"""
        relative = self.features.relative_propensity
        by_action = torch.zeros_like(relative).scatter_(1, self.transitions.action[:, None], target_q[:, None])
        radial = torch.from_numpy(self._radial.T @ by_action.numpy()).T
        return torch.cat([by_action.T @ self.features.fourier, radial, (by_action * relative).sum(dim=0)[:, None]], 1)

    def values_and_targets(self) -> tuple[Tensor, Tensor]:
        values = self._critic.values(self.features)
        shift = (FULL_STRENGTH * self._critic.judge(self.features, values).logit_shift).clamp_(min=LOWEST_LOGIT)
        probabilities = (self.features.log_propensity + shift).softmax(dim=1)
        next_v = (probabilities * values).sum(dim=1).clamp(*self._limits).roll(-1)
        return values, self.transitions.reward + self.transitions.discount * next_v


@torch.no_grad()
def fit_critic(critic: Critic, train: Transitions, validation: Transitions, limits: tuple[float, float]) -> CriticCheck:
    """Its features and behaviour policy are fitted already. `limits` bound a state's value."""
    noise = _fit_values(critic, _Design(critic, train, limits))
    check = _check(_Design(critic, validation, limits))
    critic.inverse_temperature.fill_(check.weight / noise if noise else 0)
    return check


def _fit_values(critic: Critic, train: _Design) -> float:
    """Fitted Q iteration for the fully guided policy. Returns the sd of what the values leave unexplained."""
    stages = [
        Stage(critic.present, is_shared=True, ridges=(0.1, 1, 10, 100)),
        Stage(critic.radial, is_shared=True, ridges=(1, 10, 100, 1000)),
        Stage(critic.past, is_shared=True, ridges=(0.1, 1, 10, 100, 1000, 100_000)),
        Stage(slice(-1, None), is_shared=True, ridges=(1,)),
        # Each action's own weights are shrunk hard: the fewer like patients took it, the nearer it stays to the mean.
        Stage(critic.present, is_shared=False, ridges=(10, 30, 100, 300, 1000)),
        Stage(critic.past, is_shared=False, ridges=(30, 300, 3000, 100_000)),
        Stage(critic.radial, is_shared=False, ridges=(20,)),
    ]
    with progress_bar("Fitting the critic", _SWEEPS) as advance:
        regression = StagedRidge(train.products(), len(train.transitions.action), stages)
        for sweep in range(_SWEEPS):
            advance(sweep, "")
            target_q = train.values_and_targets()[1]
            critic.weights, noise = regression.fit(train.moments(target_q), float(target_q.double().square().sum()))
            critic.inverse_temperature.fill_(1 / noise if noise else 0)
    return noise


def _check(validation: _Design) -> CriticCheck:
    (values, target_q), transitions = validation.values_and_targets(), validation.transitions
    baseline = (validation.features.log_propensity.exp() * values).sum(dim=1)
    advantage = values.gather(1, transitions.action[:, None])[:, 0] - baseline
    by_stay = np.add.reduceat((advantage * (target_q - baseline)).double().numpy(), transitions.stays.first)
    error = float(np.linalg.norm(by_stay)) or 1
    return CriticCheck(float(by_stay.sum()) / error, float(advantage @ advantage) / error)
