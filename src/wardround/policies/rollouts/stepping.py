"""Asking a network step after step without reading the history again."""

import numpy as np
import torch
from torch import Tensor

from wardround.learning.batching import Windows
from wardround.learning.transformer import Cache
from wardround.policies.encoding import Steps
from wardround.policies.network import Network


class Stepper:
    """Follows many stays of one length. Its `history` is laid out as [stays, steps, ...]."""

    def __init__(self, network: Network, history: Steps) -> None:
        self._network, self.history = network, history
        self._cache, self._cached = Cache(), 0

    def append(self, step: Steps) -> None:
        self.history = self.history.map(lambda past, new: torch.cat([past, new[:, None]], dim=1), step)

    @torch.no_grad()
    def answer(self) -> Tensor:
        """The answer at each stay's latest step."""
        network, (stays, length) = self._network, self.history.action.shape
        # Once the window slides, every position changes and nothing cached holds.
        slides = length > network.context
        start = length - network.context if slides else self._cached
        fresh = self.history.map(lambda part: part[:, start:].flatten(0, 1))
        windows = Windows(np.arange(stays) * (length - start), np.full(stays, length - start))
        answers: Tensor = network(fresh, windows) if slides else network(fresh, windows, self._cache, skip=start)
        # A remembered goal or action is about to be replaced by what happened, so its step is read again.
        self._cached = length - network.remembers_goals
        self._cache.keep(self._cached * len(network.tokens))
        return answers[windows.ends]
