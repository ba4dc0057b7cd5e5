"""The critic of the guided policy: each action's value, as a linear function of fixed random features of the state."""

import math

import torch
from torch import Tensor, nn

from wardround.learning.perceptron import perceptron

_BROAD_WAVES, _BROAD_REACH, _FINE_REACH = 96, 1.5, 0.4
_MOST_PRODUCTS = 60_000_000
_HABIT_WIDTH, _HABIT_WEIGHT = 128, 0.01


class Critic(nn.Module):
    """Broad features carry what many patients share. Fine ones tell apart patients who are only somewhat alike.

    It works in float64, because the policy magnifies its answers, and would magnify their rounding too.
    """

    frequencies: Tensor
    weights: Tensor
    trust: Tensor
    """What turns an advantage into the policy's pull. It falls toward 0 if other patients belie the critic."""

    def __init__(self, state_width: int, actions: int, fine_features: int, support: float) -> None:
        super().__init__()
        fine_waves = min(fine_features, math.isqrt(_MOST_PRODUCTS // actions)) // 2
        self._waves, self._support = (_BROAD_WAVES, fine_waves), support
        reach = torch.tensor([_BROAD_REACH] * _BROAD_WAVES + [_FINE_REACH] * fine_waves) * math.sqrt(state_width)
        self.broad = slice(0, 1 + state_width + 2 * _BROAD_WAVES)
        self.fine = slice(self.broad.stop, self.broad.stop + 2 * fine_waves)
        self.habits = nn.Sequential(perceptron(state_width, _HABIT_WIDTH, 2), nn.Linear(_HABIT_WIDTH, actions))
        self.register_buffer("frequencies", torch.randn(state_width, len(reach)) / reach)
        # The last weight is for how usual the action is: good clinicians' habits are evidence too.
        self.register_buffer("weights", torch.zeros(actions, self.fine.stop + 1))
        self.register_buffer("trust", torch.zeros(()))
        self.double()

    def features(self, state: Tensor) -> Tensor:
        parts = [torch.ones_like(state[:, :1]), state / math.sqrt(state.shape[1])]
        for angles in (state @ self.frequencies).split_with_sizes(self._waves, dim=1):
            size = angles.shape[1] ** -0.5
            parts += [angles.cos().mul_(size), angles.sin().mul_(size)]
        return torch.cat(parts, dim=1)

    def values(self, features: Tensor, habits: Tensor) -> Tensor:
        """[rows, actions]. `habits` are the clinicians' log probabilities."""
        return features @ self.weights[:, :-1].T + usualness(habits) * self.weights[:, -1]

    def pull(self, values: Tensor, habits: Tensor) -> Tensor:
        """Toward better actions, away from those too rare to judge, and otherwise toward the clinicians' favourite."""
        pull = self.trust * values + self.shortfall(habits) + _HABIT_WEIGHT * habits
        return pull - pull.amax(dim=1, keepdim=True)

    def shortfall(self, habits: Tensor) -> Tensor:
        """Zero for an action that is common enough to judge, and further below it the rarer one is."""
        return (habits - habits.amax(dim=1, keepdim=True) - math.log(self._support)).clamp(max=0)

    def forward(self, state: Tensor) -> Tensor:
        habits = self.habits(state.double()).log_softmax(dim=1)
        return self.pull(self.values(self.features(state.double()), habits), habits)


def usualness(habits: Tensor) -> Tensor:
    """Each action's chance as a share of the favourite's, less the mean of that over what the clinicians do."""
    shares = (habits - habits.amax(dim=1, keepdim=True)).exp()
    return shares - (shares * habits.exp()).sum(dim=1, keepdim=True)
