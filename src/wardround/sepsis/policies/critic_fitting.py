"""Fitting the guided policy's critic: the clinicians' habits, then the values, then a check on other patients."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wardround.files.progress import progress_bar
from wardround.learning.batching import Indices, Windows
from wardround.learning.ridge import Stage, StagedRidge
from wardround.learning.training import Schedule, fit
from wardround.sepsis.networks.critic import Critic, usualness
from wardround.sepsis.networks.guided import FULL_STRENGTH

_SWEEPS, _ROWS_AT_ONCE = 25, 2048
_HABIT_UPDATES = 15_000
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


def fit_critic(
    critic: Critic, taught: Decisions, checked: Decisions, limits: tuple[float, float], seed: int
) -> Foresight:
    """`limits` bound what a state can be worth."""
    critic.float()
    _fit_habits(critic, taught, checked, seed)
    with torch.no_grad():
        noise = _fit_values(critic, taught, limits)
        foresight = _foresight(critic, checked, limits)
        critic.trust.fill_(foresight.trust / noise if noise else 0)
    critic.double()
    return foresight


def _fit_habits(critic: Critic, taught: Decisions, checked: Decisions, seed: int) -> None:
    schedule = Schedule(seed=seed, learning_rate=3e-3, patience=5, max_updates=_HABIT_UPDATES)

    def loss(batch: tuple[Decisions, Indices]) -> tuple[Tensor, Tensor]:
        some = batch[0][torch.as_tensor(batch[1])]
        total = functional.cross_entropy(critic.habits(some.state), some.action, reduction="sum")
        return total, torch.tensor(len(some.action))

    def epoch(random: np.random.Generator) -> Iterator[tuple[Decisions, Indices]]:
        rows = random.permutation(len(taught.action))
        return ((taught, part) for part in np.array_split(rows, -(-len(taught.stays) // schedule.batch_size)))

    checks = [(checked, batch.rows) for batch in checked.stays.in_order(_ROWS_AT_ONCE)]
    fit("Learning the clinicians' habits", critic.habits, loss, epoch, checks, schedule)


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
