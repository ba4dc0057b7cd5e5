"""The critic that a folder in format 1 holds. It reads the current state alone, and is never trained again."""

import math

import torch
from torch import Tensor, nn

from wardround.learning.batching import Windows
from wardround.learning.transformer import Cache
from wardround.policies.algorithms.guided import critic
from wardround.policies.behaviour_policy import BehaviourPolicy
from wardround.policies.encoding import Steps


class StateCritic(nn.Module):
    frequencies: Tensor
    weights: Tensor
    inverse_temperature: Tensor

    def __init__(self, state_width: int, actions: int, fine_features: int, support: float) -> None:
        super().__init__()
        self._counts = [critic.STATE_FREQUENCIES, critic.affordable(fine_features, actions) // 2]
        self._support, self.behaviour_policy = support, BehaviourPolicy(state_width, actions)
        self.register_buffer("frequencies", torch.zeros(state_width, sum(self._counts)))
        self.register_buffer("weights", torch.zeros(actions, 2 + state_width + 2 * sum(self._counts)))
        self.register_buffer("inverse_temperature", torch.zeros(()))
        self.double()

    def forward(self, steps: Steps, windows: Windows, cache: Cache | None = None) -> critic.Judgement:
        state = steps.state.double()
        waves = (critic.waves(state, each) for each in self.frequencies.split_with_sizes(self._counts, dim=1))
        features = torch.cat([torch.ones_like(state[:, :1]), state / math.sqrt(state.shape[1]), *waves], dim=1)
        log_propensity = self.behaviour_policy(state).log_softmax(dim=1)
        values = features @ self.weights[:, :-1].T + critic.relative_propensity(log_propensity) * self.weights[:, -1]
        mask = critic.action_mask(log_propensity, self._support)
        return critic.Judgement.of(self.inverse_temperature * values, log_propensity, mask)
