"""Each code's vector. It starts from the company that the code keeps, and a rare one strays little from there."""

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from wardround.encounters.vocabulary import FIRST

_START_SIZE, _FREE_AT, _COMMON = 0.3, 200, 0.05


class Embedding(nn.Module):
    start: Tensor
    freedom: Tensor

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.learnt = nn.Parameter(_START_SIZE * torch.randn(tokens, width))
        self.register_buffer("start", torch.zeros(tokens, width))
        self.register_buffer("freedom", torch.ones(tokens, 1))

    def forward(self, token: Tensor) -> Tensor:
        start, freedom, learnt = (each.index_select(0, token) for each in (self.start, self.freedom, self.learnt))
        return start + freedom * learnt

    @torch.no_grad()
    def start_from(self, holds: csr_array, seed: int) -> None:
        """`holds` is [training encounters, tokens]. No outcome has a part in it."""
        holds = holds.minimum(1)
        counts = holds.sum(0)
        shares = counts / holds.shape[0]
        width = self.start.shape[1]
        _, sizes, axes = randomized_svd(holds / np.sqrt(shares + _COMMON), width + 1, random_state=seed % 2**32)
        # The first axis only says how common a code is.
        vectors = (axes.T * np.sqrt(sizes))[:, 1:]
        if not counts.any() or not vectors.any():
            return
        vectors -= np.average(vectors, 0, shares) * (counts > 0)[:, None]
        vectors *= _START_SIZE / max(np.sqrt(np.average(vectors**2, 0, shares).mean()), 1e-3)
        self.start[:, : vectors.shape[1]] = torch.tensor(vectors)
        self.freedom[FIRST:, 0] = torch.tensor(np.sqrt(counts[FIRST:] / _FREE_AT).clip(max=1))
        self.learnt.mul_(0.03)
