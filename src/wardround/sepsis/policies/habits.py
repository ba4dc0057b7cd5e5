"""What the clinicians usually do in a state, for the policies that keep near it."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wardround.arrays import Indices
from wardround.learning.batching import Windows
from wardround.learning.training import Schedule, fit
from wardround.sepsis.networks.encoding import Steps

_MOST_UPDATES, _ROWS_AT_ONCE = 15_000, 8192


def fit_habits(network: nn.Module, steps: Steps, taught: Windows, checked: Windows, seed: int) -> None:
    """`network` gives a logit for each action."""
    schedule = Schedule(seed=seed, learning_rate=3e-3, patience=5, max_updates=_MOST_UPDATES)

    def loss(rows: Indices) -> tuple[Tensor, Tensor]:
        total = functional.cross_entropy(network(steps.state[rows]), steps.action[rows], reduction="sum")
        return total, torch.tensor(len(rows))

    def epoch(random: np.random.Generator) -> Iterator[Indices]:
        yield from np.array_split(random.permutation(taught.rows), -(-len(taught) // schedule.batch_size))

    checks = [batch.rows for batch in checked.in_order(_ROWS_AT_ONCE)]
    fit("Learning the clinicians' habits", network, loss, epoch, checks, schedule)
