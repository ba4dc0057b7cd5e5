"""Fitting the guided policy's critic: its values, and then a check on other patients."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wardround.files.progress import progress_bar
from wardround.learning.batching import Windows
from wardround.learning.ridge import Stage, StagedRidge
from wardround.policies.algorithms.guided.critic import FULL_STRENGTH, Critic, relative_propensity

_SWEEPS, _ROWS_AT_ONCE = 25, 2048
_PARTLY_RIGHT, _PRIOR_ODDS = 0.25, 4


@dataclass(frozen=True)
class Transitions:
    """Whole stays, end to end."""

    stays: Windows
    state: Tensor
    action: Tensor
    reward: Tensor
    """Less the mean return, at a stay's end, so that the discount favours neither short stays nor long ones."""
    discount: Tensor
    """0 at a stay's end."""

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return type(self)(self.stays, self.state[rows], self.action[rows], self.reward[rows], self.discount[rows])


class CriticCheck(NamedTuple):
    """In standard errors: how well advantages agree with TD residuals, and how well they would if they were right."""

    found: float
    expected_if_right: float

    @property
    def weight(self) -> float:
        """From the odds that the advantages are partly right rather than noise. A few stays cannot shake it."""
        expected = _PARTLY_RIGHT * self.expected_if_right
        return math.exp(min(expected * (self.found - expected / 2) + math.log(_PRIOR_ODDS), 0))


@torch.no_grad()
def fit_critic(critic: Critic, train: Transitions, validation: Transitions, limits: tuple[float, float]) -> CriticCheck:
    """Its behaviour policy is fitted already. `limits` bound a state's value."""
    noise = _fit_values(critic, train, limits)
    check = _check(critic, validation, limits)
    critic.inverse_temperature.fill_(check.weight / noise if noise else 0)
    return check


def _fit_values(critic: Critic, train: Transitions, limits: tuple[float, float]) -> float:
    """Fitted Q iteration for the fully guided policy. Returns the sd of what the values leave unexplained."""
    stages = [
        Stage(critic.broad, is_shared=True, ridges=(0.1, 1, 10, 100)),
        Stage(critic.fine, is_shared=True, ridges=(1, 10, 100, 1000)),
        Stage(slice(-1, None), is_shared=True, ridges=(1,)),
        # Each action's own weights are shrunk hard: the fewer like patients took it, the nearer it stays to the mean.
        Stage(critic.broad, is_shared=False, ridges=(10, 30, 100, 200)),
        Stage(critic.fine, is_shared=False, ridges=(20,)),
    ]
    with progress_bar("Fitting the critic", _SWEEPS) as advance:
        regression = StagedRidge(_products(critic, train), len(train.action), stages)
        for sweep in range(_SWEEPS):
            advance(sweep, "")
            moments, squares = torch.zeros_like(critic.weights), 0.0
            for action, features, log_propensity, _, target_q in _targets(critic, train, limits):
                by_action = functional.one_hot(action, len(moments)).T * target_q
                moments[:, :-1] += by_action @ features
                moments[:, -1] += (by_action * relative_propensity(log_propensity).T).sum(dim=1)
                squares += float(target_q @ target_q)
            critic.weights, noise = regression.fit(moments, squares)
            critic.inverse_temperature.fill_(1 / noise if noise else 0)
    return noise


def _products(critic: Critic, train: Transitions) -> Tensor:
    actions, width = critic.weights.shape
    products = critic.weights.new_zeros(actions, width, width)
    for action in range(actions):
        for state in torch.split(train.state[train.action == action], _ROWS_AT_ONCE):
            relative = relative_propensity(critic.behaviour_policy(state).log_softmax(dim=1))[:, action, None]
            features = torch.cat([critic.features(state), relative], dim=1)
            products[action].addmm_(features.T, features)
    return products


def _targets(critic: Critic, transitions: Transitions, limits: tuple[float, float]) -> Iterator[tuple[Tensor, ...]]:
    """For some rows at a time: the action, the features, the log propensities, the values, and the target value."""
    for start in range(0, len(transitions.action), _ROWS_AT_ONCE):
        some = transitions[start : start + _ROWS_AT_ONCE + 1]
        features, log_propensity = critic.features(some.state), critic.behaviour_policy(some.state).log_softmax(dim=1)
        values = critic.values(features, log_propensity)
        probabilities = (log_propensity + FULL_STRENGTH * critic.logit_shift(values, log_propensity)).softmax(dim=1)
        target_q = some.reward + some.discount * (probabilities * values).sum(dim=1).clamp(*limits).roll(-1)
        yield tuple(part[:_ROWS_AT_ONCE] for part in (some.action, features, log_propensity, values, target_q))


def _check(critic: Critic, validation: Transitions, limits: tuple[float, float]) -> CriticCheck:
    agreement, expected_if_right = [], 0.0
    for action, _, log_propensity, values, target_q in _targets(critic, validation, limits):
        baseline = (log_propensity.exp() * values).sum(dim=1)
        advantage = values.gather(1, action[:, None])[:, 0] - baseline
        agreement.append(advantage * (target_q - baseline))
        expected_if_right += float(advantage @ advantage)
    by_stay = np.add.reduceat(torch.cat(agreement).double().cpu().numpy(), validation.stays.first)
    error = float(np.linalg.norm(by_stay)) or 1
    return CriticCheck(float(by_stay.sum()) / error, expected_if_right / error)
