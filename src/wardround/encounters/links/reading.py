"""What a network itself says of a pair of codes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wardround.arrays import Floats, Indices
from wardround.encounters.bags import Bags
from wardround.encounters.links.em import in_context
from wardround.encounters.links.pairs import Pairs
from wardround.encounters.models.neural import Neural
from wardround.encounters.networks.batch import Batch
from wardround.encounters.networks.transformer import Maps
from wardround.learning.batching import Windows


def attention_between(model: Neural, bags: Bags, pairs: Pairs) -> Floats:
    """[pairs, blocks]: the source's attention to the target, as the mean over heads. NaN where one is not shown."""
    return _read(model, bags, pairs, by_attribution=False)


def attribution(model: Neural, bags: Bags, pairs: Pairs) -> Floats:
    """How strongly a diagnosis's own node calls for a medication, in context. NaN for any other pair."""
    rates, totals = _read(model, bags, pairs, by_attribution=True).T
    is_read = ~np.isnan(rates)
    rates[is_read] = in_context(Pairs(pairs.source[is_read], pairs.target[is_read]), rates[is_read], totals[is_read])
    return np.asarray(rates)


def _read(model: Neural, bags: Bags, pairs: Pairs, by_attribution: bool) -> Floats:
    """`pairs` must be in the order of their encounters. An attribution comes with the source's sum over all drugs."""
    is_visible, output = model.examples.is_visible(bags), model.examples.output_of[bags.token]
    found = np.full((len(pairs.source), 2 if by_attribution else model.card.settings.blocks), np.nan)
    is_readable = is_visible[pairs.source] & (output >= 0 if by_attribution else is_visible)[pairs.target]
    if not len(readable := np.flatnonzero(is_readable)) or (by_attribution and not model.reads_diagnoses):
        return found
    counts = np.bincount(bags.owner[pairs.source[readable]], minlength=len(bags.windows))
    by_encounter, shown = Windows.end_to_end(counts), np.flatnonzero(is_visible)
    slot_of = np.zeros(len(bags.token), np.intp)
    for batch in model.packed(bags.keep(is_visible)):
        slot_of[shown[batch.nodes[batch.nodes >= 0]]] = np.flatnonzero(batch.nodes >= 0)
        chosen = readable[by_encounter[batch.encounters].rows]
        source, target = pairs.source[chosen], pairs.target[chosen]
        maps: Maps = []
        slots, logits = model.inspect(batch, None if by_attribution else maps)
        if by_attribution:
            read = slots.cpu().numpy()
            rows, is_read = np.searchsorted(read, slot_of[source]), np.isin(slot_of[source], read)
            rates, rows = functional.softplus(logits).cpu().numpy(), rows[is_read]
            found[chosen[is_read]] = np.column_stack([rates[rows, output[target][is_read]], rates.sum(1)[rows]])
        else:
            found[chosen] = _cells(maps, batch, slot_of[source], slot_of[target]).cpu().numpy()
    return found


def _cells(maps: Maps, batch: Batch, source: Indices, target: Indices) -> Tensor:
    lengths = np.repeat([length for _, length in batch.groups], [count for count, _ in batch.groups])
    row_lengths, positions = np.repeat(lengths, lengths), Windows.end_to_end(lengths).positions
    cells = Windows.end_to_end(row_lengths).first[source] + positions[target]
    return torch.stack([torch.cat([group.mean(1).flatten() for group in block])[cells] for block in maps], 1)
