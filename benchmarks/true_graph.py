"""The paper's Equation 1: the Transformer's blocks, with the true graph in the place of attention."""

import numpy as np
import pandas as pd
import torch
from torch import nn

from wardround.encounters.bags import VISIT
from wardround.encounters.vocabulary import DIAGNOSIS, MASK
from wardround.learning.batching import Windows


class TrueGraph(nn.Module):
    def __init__(self, model, table):
        """It takes over the model's blocks. `table` is the world's, whose encounters every batch must come from."""
        super().__init__()
        self.blocks, self.kinds = model.network.body.blocks, torch.tensor(model.vocabulary.kinds)
        codes = pd.Index([entry.code for entry in model.vocabulary.entries])
        links = pd.read_parquet(table.truth / "links.parquet")
        links = links[links["source"].isin(table.codes["code"]) & links["target"].isin(table.codes["code"])]
        links = links[links["source"].isin(codes) & links["target"].isin(codes)]
        entries = model.vocabulary.tokens["entry"]
        self.ends = [np.searchsorted(entries, codes.get_indexer(links[end])) for end in ("source", "target")]
        counts = np.bincount(
            pd.Index(table.encounters["encounter_id"]).get_indexer(links["encounter_id"]), minlength=len(table)
        )
        self.links = Windows.end_to_end(counts)

    def adjacency(self, tokens, encounters):
        """With self-links, and each row scaled to sum to 1. The hidden diagnosis keeps its links."""
        count, length = tokens.shape
        place = (tokens == MASK + DIAGNOSIS).int().argmax(1)[:, None].repeat(1, len(self.kinds))
        place.scatter_(1, tokens, torch.arange(length).expand(count, -1))
        links = self.links[encounters]
        owner = np.repeat(np.arange(count), links.length)
        joined = (tokens == VISIT)[:, :, None] & (self.kinds[tokens] == DIAGNOSIS)[:, None]
        joined[owner, *(place[owner, end[links.rows]] for end in self.ends)] = True
        joined = (joined | joined.mT | torch.eye(length, dtype=torch.bool)).float()
        return (joined / joined.sum(-1, keepdim=True))[:, None]

    def forward(self, x, batch, maps):
        encounters = np.split(batch.encounters, np.cumsum([count for count, _ in batch.groups])[:-1])
        graphs = list(map(self.adjacency, batch.grouped(batch.token), encounters))
        for block in self.blocks:
            values = block.by_head(block.value(block.norm(x)), batch)
            x = block(x, [graph @ value for graph, value in zip(graphs, values, strict=True)])
        return x
