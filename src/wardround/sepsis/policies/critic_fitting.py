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
from wardround.sepsis.networks.critic import Critic, usualness
from wardround.sepsis.networks.guided import FULL_STRENGTH

_SWEEPS, _ROWS_AT_ONCE = 25, 2048
_PARTLY_RIGHT, _BENEFIT_OF_THE_DOUBT = 0.25, 4


@dataclass(frozen=True)
class Decisions:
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


class Foresight(NamedTuple):
    """In standard errors: how much better the steps that the critic likes turned out, and how much it promised."""

    found: float
    promised: float

    @property
    def trust(self) -> float:
        """From the odds that the advantages are partly right rather than noise. A few stays cannot shake it."""
        expected = _PARTLY_RIGHT * self.promised
        return math.exp(min(expected * (self.found - expected / 2) + math.log(_BENEFIT_OF_THE_DOUBT), 0))


@torch.no_grad()
def fit_critic(critic: Critic, taught: Decisions, checked: Decisions, limits: tuple[float, float]) -> Foresight:
    """Its habits are already learnt. `limits` bound what a state can be worth."""
    noise = _fit_values(critic, taught, limits)
    foresight = _foresight(critic, checked, limits)
    critic.trust.fill_(foresight.trust / noise if noise else 0)
    return foresight


def _fit_values(critic: Critic, taught: Decisions, limits: tuple[float, float]) -> float:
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
        regression = StagedRidge(_products(critic, taught), len(taught.action), stages)
        for sweep in range(_SWEEPS):
            advance(sweep, "")
            moments, squares = torch.zeros_like(critic.weights), 0.0
            for action, features, habits, _, target in _targets(critic, taught, limits):
                by_action = functional.one_hot(action, len(moments)).T * target
                moments[:, :-1] += by_action @ features
                moments[:, -1] += (by_action * usualness(habits).T).sum(dim=1)
                squares += float(target @ target)
            critic.weights, noise = regression.fit(moments, squares)
            critic.trust.fill_(1 / noise if noise else 0)
    return noise


def _products(critic: Critic, taught: Decisions) -> Tensor:
    actions, width = critic.weights.shape
    products = critic.weights.new_zeros(actions, width, width)
    for action in range(actions):
        for state in torch.split(taught.state[taught.action == action], _ROWS_AT_ONCE):
            usual = usualness(critic.habits(state).log_softmax(dim=1))[:, action, None]
            features = torch.cat([critic.features(state), usual], dim=1)
            products[action].addmm_(features.T, features)
    return products


def _targets(critic: Critic, decisions: Decisions, limits: tuple[float, float]) -> Iterator[tuple[Tensor, ...]]:
    """For some rows at a time: the action, the features, the habits, the values, and reward plus the next value."""
    for start in range(0, len(decisions.action), _ROWS_AT_ONCE):
        some = decisions[start : start + _ROWS_AT_ONCE + 1]
        features, habits = critic.features(some.state), critic.habits(some.state).log_softmax(dim=1)
        values = critic.values(features, habits)
        chances = (habits + FULL_STRENGTH * critic.pull(values, habits)).softmax(dim=1)
        target = some.reward + some.discount * (chances * values).sum(dim=1).clamp(*limits).roll(-1)
        yield tuple(part[:_ROWS_AT_ONCE] for part in (some.action, features, habits, values, target))


def _foresight(critic: Critic, checked: Decisions, limits: tuple[float, float]) -> Foresight:
    agreement, promised = [], 0.0
    for action, _, habits, values, target in _targets(critic, checked, limits):
        usual = (habits.exp() * values).sum(dim=1)
        liking = values.gather(1, action[:, None])[:, 0] - usual
        agreement.append(liking * (target - usual))
        promised += float(liking @ liking)
    by_stay = np.add.reduceat(torch.cat(agreement).double().cpu().numpy(), checked.stays.first)
    error = float(np.linalg.norm(by_stay)) or 1
    return Foresight(float(by_stay.sum()) / error, promised / error)
