"""The critic of the guided policy: each action's value, linear in random Fourier features of the state."""

import math

import torch
from torch import Tensor, nn

from wardround.policies.behaviour_policy import BehaviourPolicy

_BROAD_FREQUENCIES, _BROAD_BANDWIDTH, _FINE_BANDWIDTH = 96, 1.5, 0.4
_MOST_PRODUCTS = 60_000_000
_PROPENSITY_WEIGHT = 0.01
FULL_STRENGTH = 300
"""What the critic's shift is multiplied by at a guidance of 1."""


class Critic(nn.Module):
    """Broad features carry what many patients share. Fine ones tell apart patients who are only somewhat alike.

    It works in float64, because the policy magnifies its answers, and would magnify their rounding too.
    """

    frequencies: Tensor
    weights: Tensor
    inverse_temperature: Tensor
    """What turns an advantage into logits. It falls toward 0 if validation patients contradict the critic."""

    def __init__(self, state_width: int, actions: int, fine_features: int, support: float) -> None:
        super().__init__()
        fine_frequencies = min(fine_features, math.isqrt(_MOST_PRODUCTS // actions)) // 2
        self._counts, self._support = (_BROAD_FREQUENCIES, fine_frequencies), support
        bandwidth = torch.tensor(
            [_BROAD_BANDWIDTH] * _BROAD_FREQUENCIES + [_FINE_BANDWIDTH] * fine_frequencies
        ) * math.sqrt(state_width)
        self.broad = slice(0, 1 + state_width + 2 * _BROAD_FREQUENCIES)
        self.fine = slice(self.broad.stop, self.broad.stop + 2 * fine_frequencies)
        self.behaviour_policy = BehaviourPolicy(state_width, actions)
        self.register_buffer("frequencies", torch.randn(state_width, len(bandwidth)) / bandwidth)
        # The last weight is for the action's propensity: good clinicians' choices are evidence too.
        self.register_buffer("weights", torch.zeros(actions, self.fine.stop + 1))
        self.register_buffer("inverse_temperature", torch.zeros(()))
        self.double()

    def features(self, state: Tensor) -> Tensor:
        parts = [torch.ones_like(state[:, :1]), state / math.sqrt(state.shape[1])]
        for angles in (state @ self.frequencies).split_with_sizes(self._counts, dim=1):
            size = angles.shape[1] ** -0.5
            parts += [angles.cos().mul_(size), angles.sin().mul_(size)]
        return torch.cat(parts, dim=1)

    def values(self, features: Tensor, log_propensity: Tensor) -> Tensor:
        """[rows, actions]"""
        return features @ self.weights[:, :-1].T + relative_propensity(log_propensity) * self.weights[:, -1]

    def logit_shift(self, values: Tensor, log_propensity: Tensor) -> Tensor:
        """Toward better actions, away from those too rare to judge, and otherwise toward the usual one."""
        logit_shift = (
            self.inverse_temperature * values
            + self.support_penalty(log_propensity)
            + _PROPENSITY_WEIGHT * log_propensity
        )
        return logit_shift - logit_shift.amax(dim=1, keepdim=True)

    def support_penalty(self, log_propensity: Tensor) -> Tensor:
        """Zero for an action that is common enough to judge, and further below it the rarer one is."""
        return (log_propensity - log_propensity.amax(dim=1, keepdim=True) - math.log(self._support)).clamp(max=0)

    def forward(self, state: Tensor) -> Tensor:
        log_propensity = self.behaviour_policy(state.double()).log_softmax(dim=1)
        return self.logit_shift(self.values(self.features(state.double()), log_propensity), log_propensity)


def relative_propensity(log_propensity: Tensor) -> Tensor:
    """Each action's propensity as a share of the highest, less its mean under the behaviour policy."""
    shares = (log_propensity - log_propensity.amax(dim=1, keepdim=True)).exp()
    return shares - (shares * log_propensity.exp()).sum(dim=1, keepdim=True)
