"""MeDT's preferences, pulled by a critic."""

from dataclasses import replace

import torch
from torch import Tensor

from wardround.learning.batching import Windows
from wardround.learning.transformer import Cache
from wardround.sepsis.networks.critic import Critic
from wardround.sepsis.networks.encoding import Encoding, Steps
from wardround.sepsis.networks.layouts import Fused
from wardround.sepsis.networks.network import Network
from wardround.sepsis.networks.settings import TrainingSettings

FULL_STRENGTH = 300
_GOAL_WEIGHT = 1 / 30
_MOST_STEERING = 2.5  # in logits, so that no goal outweighs a clear harm
_FARTHEST = 50.0  # in logits, so that no action's chance rounds to zero


class Guided(Network):
    def __init__(self, encoding: Encoding, settings: TrainingSettings) -> None:
        super().__init__()
        self.medt = Fused(encoding, settings, predicts_state=False)
        self.outputs, self.context = self.medt.outputs, self.medt.context
        self.critic = Critic(encoding.state_width, self.outputs, settings.critic_features, settings.critic_support)
        # Exponential, because the first few units of strength move the policy most.
        self._strength = (FULL_STRENGTH + 1) ** settings.guidance - 1
        self.sharpness = 1 + self._strength * _GOAL_WEIGHT

    def forward(
        self,
        steps: Steps,
        windows: Windows,
        cache: Cache | None = None,
        maps: list[Tensor] | None = None,
        skip: int = 0,
    ) -> Tensor:
        """What the goals change in MeDT's answer grows with the pull, or they would count for nothing beside it."""
        hidden = self.medt.read(steps, windows, cache, maps, skip)
        asked = self.medt.answer(hidden, steps)
        if not self._strength:
            return asked
        unasked = self.medt.answer(hidden, replace(steps, goal=torch.full_like(steps.goal, torch.nan)))
        steering = (asked.log_softmax(dim=1) - unasked.log_softmax(dim=1)).clamp(-_MOST_STEERING, _MOST_STEERING)
        pull: Tensor = self._strength * (self.critic(steps.state) + _GOAL_WEIGHT * steering)
        return asked + (pull - pull.detach().amax(dim=1, keepdim=True)).clamp(min=-_FARTHEST).float()
