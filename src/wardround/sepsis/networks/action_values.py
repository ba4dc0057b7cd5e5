"""The network of the Q-learners. As published, it reads the current state alone."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wardround.learning.batching import Windows
from wardround.learning.perceptron import perceptron
from wardround.learning.transformer import Cache
from wardround.sepsis.networks.encoding import Encoding, Steps
from wardround.sepsis.networks.network import Network
from wardround.sepsis.networks.settings import TrainingSettings

_WIDEST_HABITS = 128


class ActionValues(Network):
    """Each action's value, and how likely the clinicians are to take it."""

    def __init__(self, encoding: Encoding, settings: TrainingSettings, *, stays_in_support: bool) -> None:
        super().__init__()
        self.outputs, self.context, self._softening = encoding.treatments.count, 1, settings.softening
        self._least_support = math.log(settings.bcq_threshold) if stays_in_support else -math.inf
        # ReLU units would be quicker, but with them cql's true value on ICU-Sepsis is much lower.
        self.values, self.habits = (
            nn.Sequential(perceptron(encoding.state_width, width, settings.layers), nn.Linear(width, self.outputs))
            for width in (settings.width, min(settings.width, _WIDEST_HABITS))
        )

    def barrier(self, habits: Tensor) -> Tensor:
        """Minus infinity for each action that may not be taken, and otherwise zero."""
        return torch.where(habits - habits.amax(dim=1, keepdim=True) < self._least_support, -math.inf, 0)

    def forward(
        self,
        steps: Steps,
        windows: Windows,
        cache: Cache | None = None,
        maps: list[Tensor] | None = None,
        skip: int = 0,
    ) -> Tensor:
        """The best action, softened toward the clinicians. Toward all actions alike would leave the data."""
        habits = self.habits(steps.state)
        greedy = functional.one_hot((self.values(steps.state) + self.barrier(habits)).argmax(dim=1), self.outputs)
        return torch.lerp(greedy.float(), habits.softmax(dim=1), self._softening).log()
