"""Fitting a network to single decisions, with the project's one training loop."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from wardround.learning.batching import Indices
from wardround.learning.training import Schedule, fit

_FEWEST_UPDATES_AN_EPOCH = 40


def fit_rows(
    network: nn.Module,
    summed_loss: Callable[[Tensor], Tensor],
    taught: Indices,
    checked: Indices,
    schedule: Schedule,
) -> None:
    size = int(np.clip(len(taught) // _FEWEST_UPDATES_AN_EPOCH, 32, schedule.batch_size))

    def epoch(random: np.random.Generator) -> Iterator[Tensor]:
        yield from torch.split(torch.as_tensor(random.permutation(taught)), size)

    checks = torch.split(torch.as_tensor(checked), 8192)
    fit(None, network, lambda rows: (summed_loss(rows), torch.tensor(len(rows))), epoch, checks, schedule)
