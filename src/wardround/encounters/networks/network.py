"""From tokens to logits: any body between an embedding and a linear head, or logistic regression."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from wardround.encounters.networks.batch import Batch
from wardround.encounters.networks.embedding import Embedding
from wardround.encounters.networks.gct import Guide, Guided
from wardround.encounters.networks.sums import Sum
from wardround.encounters.networks.transformer import Block, Maps, Transformer
from wardround.encounters.settings import ModelKind, TrainingSettings
from wardround.encounters.vocabulary import VISIT, Vocabulary


class Network(nn.Module):
    def __init__(self, body: nn.Module, tokens: int, width: int, outputs: int) -> None:
        super().__init__()
        self.embedding, self.body = Embedding(tokens, width), body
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
        chosen: Tensor = self.norm(self.body(self.embedding(batch.token), batch, maps).index_select(0, slots))
        return chosen

    def forward(self, batch: Batch, slots: Tensor, maps: Maps | None = None) -> Tensor:
        logits: Tensor = self.head(self.vectors(batch, slots, maps))
        return logits.float()


class Logistic(nn.Module):
    def __init__(self, tokens: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(tokens, outputs)), nn.Parameter(torch.zeros(outputs))

    def forward(self, batch: Batch, slots: Tensor, maps: Maps | None = None) -> Tensor:
        is_code = batch.token > VISIT
        starts = torch.searchsorted(batch.owner[is_code], torch.arange(len(batch.encounters), device=slots.device))
        sums = functional.embedding_bag(batch.token[is_code], self.weight, starts, mode="sum")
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
            return Logistic(len(vocabulary.kinds), outputs)
    return Network(body, len(vocabulary.kinds), settings.width, outputs)
