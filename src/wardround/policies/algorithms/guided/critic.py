"""The critic of the guided policy: each action's value, linear in fixed features of the stay so far."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wardround.learning.batching import Windows
from wardround.learning.transformer import Cache
from wardround.policies.algorithms.guided.history import History, HistoryReader
from wardround.policies.algorithms.guided.radial_basis import RadialBasis
from wardround.policies.behaviour_policy import BehaviourPolicy
from wardround.policies.encoding import Encoding, Steps

_STATE_FREQUENCIES, _PAST_FREQUENCIES, _BANDWIDTH = 96, 32, 1.5
_MOST_PRODUCTS, _FARTHEST = 60_000_000, 5
_PROPENSITY_WEIGHT = 0.01
# The past is scaled down, so that the behaviour policy leans on it only where the present does not suffice.
_PAST_SCALE = 0.1
LOWEST_LOGIT = -50.0
"""Far below it, a probability rounds to zero, and float32's denormal numbers are very slow."""
FULL_STRENGTH = 300
"""What the critic's shift is multiplied by at a guidance of 1."""


class Judgement(NamedTuple):
    """Each is [rows, actions]."""

    logit_shift: Tensor
    log_propensity: Tensor
    penalty: Tensor
    """Below zero where the logs hold too little like it to judge."""


class Features(NamedTuple):
    fourier: Tensor
    nearest: Tensor
    radial: Tensor
    """The weights of the `nearest` centres."""
    log_propensity: Tensor
    relative_propensity: Tensor
    penalty: Tensor


class Critic(nn.Module):
    """Random Fourier features carry what many patients share, and radial ones what holds for a few.

    It works in float64, because the policy magnifies its answers, and would magnify their rounding too.
    """

    state_frequencies: Tensor
    past_frequencies: Tensor
    weights: Tensor
    inverse_temperature: Tensor
    """What turns an advantage into logits. It falls toward 0 if validation patients contradict the critic."""

    def __init__(
        self, encoding: Encoding, context: int, centres: int, support: float, frequencies: int = _STATE_FREQUENCIES
    ) -> None:
        super().__init__()
        width, actions, self._support = encoding.state_width, encoding.action_space.count, support
        self.reader = HistoryReader(encoding.action_space, context)
        # Each action has its own matrix of the features' products.
        self.radial_basis = RadialBasis(width, min(centres, math.isqrt(_MOST_PRODUCTS // actions)))
        past_width = width + self.reader.dose_width
        self.present = slice(0, 1 + width + 2 * frequencies)
        self.past = slice(self.present.stop, self.present.stop + past_width + 2 * _PAST_FREQUENCIES)
        self.radial = slice(self.past.stop, self.past.stop + len(self.radial_basis.centres))
        self.behaviour_policy = BehaviourPolicy(2 * past_width, actions)
        for name, size in {"state": (width, frequencies), "past": (past_width, _PAST_FREQUENCIES)}.items():
            self.register_buffer(f"{name}_frequencies", torch.randn(size) / (_BANDWIDTH * math.sqrt(size[0])))
        # The last weight is for the action's propensity: good clinicians' choices are evidence too.
        self.register_buffer("weights", torch.zeros(actions, self.radial.stop + 1))
        self.register_buffer("inverse_temperature", torch.zeros(()))
        self.double()

    def covariates(self, history: History) -> Tensor:
        """What the behaviour policy reads."""
        past = torch.cat([history.mean_state - history.state, _bounded(history.cumulative_dose)], dim=1)
        return torch.cat([history.state, history.last_dose, _PAST_SCALE * past], dim=1)

    def features(self, history: History) -> Features:
        state, past = history.state, torch.cat([history.mean_state, _bounded(history.cumulative_dose)], dim=1)
        fourier = [torch.ones_like(state[:, :1])]
        for inputs, frequencies in ((state, self.state_frequencies), (past, self.past_frequencies)):
            fourier += [inputs / math.sqrt(inputs.shape[1]), _waves(inputs, frequencies)]
        log_propensity = self.behaviour_policy(self.covariates(history)).log_softmax(dim=1)
        excess = self.reader.excess(history, log_propensity.argmax(dim=1))
        penalty = _action_mask(log_propensity, self._support) - excess
        nearest, radial = self.radial_basis(state)
        relative = _relative_propensity(log_propensity)
        return Features(torch.cat(fourier, dim=1), nearest, radial, log_propensity, relative, penalty)

    def values(self, features: Features) -> Tensor:
        """[rows, actions]"""
        by_centre = self.weights[:, self.radial].T.contiguous()
        values = functional.embedding_bag(features.nearest, by_centre, mode="sum", per_sample_weights=features.radial)
        values = values.addmm(features.fourier, self.weights[:, : self.radial.start].T)
        return values.addcmul(features.relative_propensity, self.weights[:, -1])

    def judge(self, features: Features, values: Tensor) -> Judgement:
        """Toward better actions, away from those that cannot be judged, and otherwise toward the usual one."""
        shift = self.inverse_temperature * values + features.penalty + _PROPENSITY_WEIGHT * features.log_propensity
        return Judgement(shift - shift.amax(dim=1, keepdim=True), features.log_propensity, features.penalty)

    def forward(self, steps: Steps, windows: Windows, cache: Cache | None = None) -> Judgement:
        features = self.features(self.reader(steps, windows, cache))
        return self.judge(features, self.values(features))


def _waves(inputs: Tensor, frequencies: Tensor) -> Tensor:
    angles = inputs @ frequencies
    return torch.cat([angles.cos(), angles.sin()], dim=1).mul_(angles.shape[1] ** -0.5)


def _action_mask(log_propensity: Tensor, support: float) -> Tensor:
    """Zero for an action that is common enough to judge, and further below it the rarer one is."""
    return (log_propensity - log_propensity.amax(dim=1, keepdim=True) - math.log(support)).clamp(max=0)


def _relative_propensity(log_propensity: Tensor) -> Tensor:
    """Each action's propensity as a share of the highest, less its mean under the behaviour policy."""
    shares = (log_propensity - log_propensity.amax(dim=1, keepdim=True)).exp()
    return shares - (shares * log_propensity.exp()).sum(dim=1, keepdim=True)


def _bounded(cumulative_dose: Tensor) -> Tensor:
    return cumulative_dose.clamp(-_FARTHEST, _FARTHEST)
