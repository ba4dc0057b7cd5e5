"""The paper's baselines, which sum the codes: `shallow` after all its layers, and `deep` after half."""

import torch
from torch import Tensor, nn

from wardround.encounters.bags import VISIT
from wardround.encounters.networks.batch import Batch
from wardround.encounters.networks.transformer import Maps, Transformer
from wardround.encounters.settings import TrainingSettings
from wardround.encounters.vocabulary import FIRST, MASK
from wardround.learning.transformer import FeedForward


class Sum(nn.Module):
    def __init__(self, settings: TrainingSettings, is_deep: bool) -> None:
        super().__init__()
        with torch.device("meta"):
            to_match = sum(weights.numel() for weights in Transformer(settings).parameters())
        width, count = settings.width, 2 * settings.blocks
        hidden = round((to_match / count - 3 * width) / (2 * width + 1))
        layers = [FeedForward(width, hidden, settings.dropout) for _ in range(count)]
        before = settings.blocks if is_deep else count
        self.before, self.after = nn.Sequential(*layers[:before]), nn.Sequential(*layers[before:])

    def forward(self, x: Tensor, batch: Batch, maps: Maps | None) -> Tensor:
        """The visit node, and any masked one, get the vector of the whole encounter."""
        # A code's vector owes nothing to its neighbours, so each distinct one is computed once.
        distinct, place = torch.unique(batch.token, return_inverse=True)
        one_of_each = torch.empty_like(distinct).scatter_(0, place, torch.arange(len(place), device=place.device))
        codes = self.before(x.index_select(0, one_of_each)).index_select(0, place)
        whole = self.after(batch.summed(codes)).index_select(0, batch.owner)
        stands_for_all = (batch.token == VISIT) | ((batch.token >= MASK) & (batch.token < FIRST))
        return torch.where(stands_for_all[:, None], whole, codes)
