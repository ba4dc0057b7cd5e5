"""Encounters as tensors. Their nodes lie end to end, and those of like size are padded to one length as a group."""

from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np
import torch
from torch import Tensor

from wardround.arrays import Indices
from wardround.encounters.bags import PAD, VISIT, Bags
from wardround.learning.batching import Windows
from wardround.learning.transformer import Groups

_GROWTH, _SMALL = 1.3, 16


@dataclass(frozen=True)
class Batch:
    encounters: Indices
    """Which ones, in the batch's own order."""
    nodes: Indices
    """Each slot's place in the bags, or -1 for padding."""
    token: Tensor
    owner: Tensor
    """Each slot's place in `encounters`."""
    groups: Groups
    bags: Bags

    @classmethod
    def of(cls, bags: Bags, chosen: Windows, device: torch.device) -> Self:
        chosen = chosen[np.argsort(chosen.length, kind="stable")]
        bands = groupby(chosen.length.tolist(), lambda length: int(np.log(length + _SMALL) / np.log(_GROWTH)))
        groups = [(len(lengths), lengths[-1]) for lengths in (list(band) for _, band in bands)]
        padded = Windows(chosen.first, np.repeat([length for _, length in groups], [n for n, _ in groups]))
        owner = np.repeat(np.arange(len(chosen)), padded.length)
        nodes = np.where(padded.positions < chosen.length[owner], padded.rows, -1)
        token = torch.as_tensor(np.where(nodes < 0, PAD, bags.token[nodes]), dtype=torch.long, device=device)
        return cls(bags.owner[chosen.first], nodes, token, torch.as_tensor(owner, device=device), groups, bags)

    def numbers(self) -> Tensor:
        return torch.as_tensor(self.bags.numbers[self.encounters].toarray(), device=self.token.device)

    def grouped(self, slots: Tensor) -> list[Tensor]:
        """From [slots, ...] to [encounters, length, ...] for each group."""
        parts = torch.split(slots, [n * length for n, length in self.groups])
        return [torch.unflatten(part, 0, size) for part, size in zip(parts, self.groups, strict=True)]

    def summed(self, slots: Tensor) -> Tensor:
        """Over each encounter's codes: not its visit node, and not its padding."""
        return torch.cat([part.sum(1) for part in self.grouped(slots * (self.token > VISIT)[:, None])])
