"""Radial basis functions, which tell apart patients who are only somewhat alike, even on noisy charts."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from wardround.arrays import Indices
from wardround.learning.split import FEWEST_TO_REPORT

ROWS_A_CENTRE = 30
_NEAREST, _ITERATIONS, _SQUARED_BANDWIDTH, _FAR = 8, 8, 0.15, 1e6


class RadialBasis(nn.Module):
    centres: Tensor
    is_used: Tensor

    def __init__(self, state_width: int, count: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(count, state_width))
        self.register_buffer("is_used", torch.zeros(count, dtype=torch.bool))

    def fit(self, state: Tensor, stay: Indices, seed: int) -> None:
        """By k-means. A cluster of few stays is dropped, since its centre would give their values away."""
        from sklearn.cluster import KMeans  # a second to import, which only training needs

        rows, rng, most = state.numpy(), np.random.default_rng(seed), len(self.centres)
        some, counts = np.unique(rng.permutation(rows)[: ROWS_A_CENTRE * most], axis=0, return_counts=True)
        k_means = KMeans(min(most, len(some)), max_iter=_ITERATIONS, random_state=rng.integers(2**32))
        cluster = k_means.fit(some.astype(float), sample_weight=counts).predict(rows.astype(float))
        is_large = pd.Series(stay).groupby(cluster).nunique() >= FEWEST_TO_REPORT
        centres = torch.tensor(pd.DataFrame(rows).groupby(cluster).mean()[is_large].to_numpy())
        self.centres[: len(centres)], self.is_used[: len(centres)] = centres, True

    def forward(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """The nearest few centres, and their weights, which have unit length. All the others' are zero."""
        offset = self.centres.square().sum(dim=1) + _FAR * ~self.is_used
        closeness = torch.addmm(offset, state, self.centres.T, beta=-1, alpha=2)
        closeness, nearest = closeness.topk(min(_NEAREST, len(self.centres)), dim=1)
        weights = (closeness / (_SQUARED_BANDWIDTH * state.shape[1])).softmax(dim=1)
        return nearest, functional.normalize(weights * self.is_used[nearest])
