"""Fitting a network to single decisions, with the project's one training loop."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wardround.arrays import Indices
from wardround.learning.training import Schedule, fit

_EPOCHS, _FEWEST_UPDATES_AN_EPOCH = 8, 80
_SMALLEST_BATCH, _LARGEST_BATCH, _RATE_FOR_THE_LARGEST = 32, 1024, 0.015


class Rows(NamedTuple):
    taught: Indices
    checked: Indices
    """Other people's decisions, which choose the epoch."""
    seed: int


def fit_rows(network: nn.Module, summed_loss: Callable[[Tensor], Tensor], rows: Rows) -> None:
    size = int(np.clip(len(rows.taught) // _FEWEST_UPDATES_AN_EPOCH, _SMALLEST_BATCH, _LARGEST_BATCH))
    rate = _RATE_FOR_THE_LARGEST * math.sqrt(size / _LARGEST_BATCH)
    schedule = Schedule(
        seed=rows.seed, epochs=_EPOCHS, patience=_EPOCHS, learning_rate=rate, annealing=True, precision="float32"
    )

    def epoch(random: np.random.Generator) -> Iterator[Tensor]:
        yield from torch.split(torch.as_tensor(random.permutation(rows.taught)), size)

    checks = torch.split(torch.as_tensor(rows.checked), 8192)
    fit(None, network, lambda batch: (summed_loss(batch), torch.tensor(len(batch))), epoch, checks, schedule)
