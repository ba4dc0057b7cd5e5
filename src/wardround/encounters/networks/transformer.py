"""The paper's Transformer: no positions, one set of query and key weights for all blocks, and heads summed."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from wardround.encounters.bags import PAD
from wardround.encounters.networks.batch import Batch
from wardround.encounters.settings import TrainingSettings
from wardround.learning.transformer import Dropout, FeedForward

Maps = list[list[Tensor]]
"""For each block and each group of the batch: attention as [encounters, heads, from, to]."""


def projection(settings: TrainingSettings, parts: int = 1) -> nn.Linear:
    """Every head has the full width."""
    return nn.Linear(settings.width, parts * settings.heads * settings.width, bias=False)


class Block(nn.Module):
    """All of a block but where it attends."""

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__()
        self.heads, self.norm, self.value = settings.heads, nn.LayerNorm(settings.width), projection(settings)
        self.dropout = Dropout(settings.dropout)
        self.feed_forward = FeedForward(settings.width, 2 * settings.width, settings.dropout)

    def by_head(self, slots: Tensor, batch: Batch) -> list[Tensor]:
        """For each group, [encounters, heads, length, the rest]."""
        return [part.transpose(1, 2) for part in batch.grouped(torch.unflatten(slots, 1, (self.heads, -1)))]

    def forward(self, x: Tensor, mixed: list[Tensor]) -> Tensor:
        summed = torch.cat([heads.sum(1).flatten(0, 1) for heads in mixed])
        updated: Tensor = self.feed_forward(x + self.dropout(summed))
        return updated


def _attend(query_key: Tensor, value: Tensor, allowed: Tensor) -> Tensor:
    """As `attention(...) @ value`, but faster."""
    query, key = query_key.chunk(2, -1)
    return functional.scaled_dot_product_attention(query, key, value, allowed)


def attention(query_key: Tensor, allowed: Tensor) -> Tensor:
    query, key = query_key.chunk(2, -1)
    return (query @ key.mT / math.sqrt(key.shape[-1])).masked_fill(~allowed, -math.inf).softmax(-1)


class Transformer(nn.Module):
    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__()
        self.query_key = projection(settings, 2)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.blocks))

    def forward(self, x: Tensor, batch: Batch, maps: Maps | None) -> Tensor:
        are_real = [(tokens != PAD)[:, None, None] for tokens in batch.grouped(batch.token)]
        for block in self.blocks:
            assert isinstance(block, Block)
            normed = block.norm(x)
            query_keys, values = (block.by_head(each(normed), batch) for each in (self.query_key, block.value))
            if maps is not None:
                maps.append([attention(*group) for group in zip(query_keys, are_real, strict=True)])
            x = block(x, [_attend(*group) for group in zip(query_keys, values, are_real, strict=True)])
        return x
