"""From tokens to logits: any body between an embedding and a linear head, or logistic regression."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wardround.encounters.bags import VISIT
from wardround.encounters.networks.batch import Batch
from wardround.encounters.networks.embedding import Embedding
from wardround.encounters.networks.gct import Guide, Guided
from wardround.encounters.networks.sums import Sum
from wardround.encounters.networks.transformer import Block, Maps, Transformer
from wardround.encounters.results import SUMMARIES
from wardround.encounters.settings import ModelKind, TrainingSettings
from wardround.encounters.vocabulary import FIRST, Vocabulary

_NUMBERS_SCALE, _NUMBERS_DROPOUT = 0.1, 0.5


class Network(nn.Module):
    def __init__(self, body: nn.Module, tokens: int, numbers: int, width: int, outputs: int) -> None:
        super().__init__()
        self.embedding, self.body = Embedding(tokens, width), body
        self.slopes = nn.Parameter(torch.zeros(numbers, width)) if numbers else None
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, outputs)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=0.02)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        for module in self.modules():
            if isinstance(module, Block):
                # So that from the first update, a node holds the mean of what it attends to.
                module.value.weight.data += torch.eye(width).repeat(module.heads, 1) / module.heads

    @property
    def bias(self) -> Tensor:
        return self.head.bias

    def vectors(self, batch: Batch, slots: Tensor, maps: Maps | None = None) -> Tensor:
        x = self.embedding(batch.token)
        if self.slopes is None:
            x = self.body(x, batch, maps)
        else:
            numbers = (
                _NUMBERS_SCALE * functional.dropout(batch.numbers(), _NUMBERS_DROPOUT, self.training) @ self.slopes
            )
            added = numbers[batch.owner] * (batch.token == VISIT)[:, None]
            # A sum of codes never reads its visit node.
            x = self.body(x, batch, maps) + added if isinstance(self.body, Sum) else self.body(x + added, batch, maps)
        chosen: Tensor = self.norm(x.index_select(0, slots))
        return chosen

    def forward(self, batch: Batch, slots: Tensor, maps: Maps | None = None) -> Tensor:
        logits: Tensor = self.head(self.vectors(batch, slots, maps))
        return logits.float()


class Logistic(nn.Module):
    row_of: Tensor

    def __init__(self, vocabulary: Vocabulary, outputs: int, most_weights: int | None) -> None:
        super().__init__()
        counts = np.append([each.encounters for each in vocabulary.entries], np.inf)[vocabulary.tokens["entry"]]
        read = np.sort(np.argsort(-counts, kind="stable")[: most_weights and max(most_weights // outputs, FIRST)])
        row_of = torch.full((len(counts),), -1).index_copy(0, torch.tensor(read), torch.arange(len(read)))
        self.register_buffer("row_of", row_of.masked_fill(torch.arange(len(counts)) <= VISIT, -1), persistent=False)
        self.weight, self.bias = nn.Parameter(torch.zeros(len(read), outputs)), nn.Parameter(torch.zeros(outputs))
        numbers = SUMMARIES * len(vocabulary.numbered)
        self.slopes = nn.Parameter(torch.zeros(numbers, outputs)) if numbers and outputs == 1 else None

    def forward(self, batch: Batch, slots: Tensor, maps: Maps | None = None) -> Tensor:
        is_read = (rows := self.row_of[batch.token]) >= 0
        starts = torch.searchsorted(batch.owner[is_read], torch.arange(len(batch.encounters), device=slots.device))
        sums = functional.embedding_bag(rows[is_read], self.weight, starts, mode="sum")
        if self.slopes is not None:
            sums = sums + batch.numbers() @ self.slopes
        return (sums + self.bias).index_select(0, batch.owner[slots])


def new_network(
    kind: ModelKind, settings: TrainingSettings, vocabulary: Vocabulary, outputs: int, arrays: Mapping[str, Tensor]
) -> Network | Logistic:
    body: nn.Module
    match kind:
        case "transformer":
            body = Transformer(settings)
        case "gct":
            body = Guided(settings, Guide(vocabulary, arrays))
        case "shallow" | "deep":
            body = Sum(settings, is_deep=kind == "deep")
        case _:
            return Logistic(vocabulary, outputs, settings.most_linear_weights if outputs > 1 else None)
    return Network(body, len(vocabulary.kinds), SUMMARIES * len(vocabulary.numbered), settings.width, outputs)
