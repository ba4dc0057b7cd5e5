"""How often each code calls for each other, by EM: every target has one hidden parent among the sources present."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from wardround.arrays import Floats, Indices
from wardround.encounters.links.pairs import LAYERS, Pairs, ends, pair_counts, plain_tokens
from wardround.encounters.vocabulary import Bags, Vocabulary

Counting = Literal["counts", "em", "tempered"]
"""Co-occurrence; textbook EM; and EM that distrusts small counts and lets a source be more or less active."""

_ROUNDS, _MOST_PAIRS = 15, 20_000_000
_PLAIN_PRIOR, _TRUSTED_AT = 0.1, 3


@dataclass(frozen=True)
class LinkCounts:
    keys: Indices
    """source x tokens + target, for each pair that training had, and one last key above them all"""
    children: Floats
    """How often the source was, in expectation, the target's parent."""
    held: Floats
    """How many encounters had each token as a source."""

    @classmethod
    def fit(cls, bags: Bags, vocabulary: Vocabulary, layer: str, method: Counting) -> Self:
        sizes = pair_counts(bags, vocabulary, layer)
        if sizes.sum() > _MOST_PAIRS:
            order = np.random.default_rng(0).permutation(len(sizes))
            bags = bags.keep(np.isin(bags.owner, order[sizes[order].cumsum() <= _MOST_PAIRS]) | (bags.code < 0))
        pairs, token, tokens = Pairs.of(bags, vocabulary, layer), plain_tokens(bags, vocabulary), len(vocabulary.kinds)
        keys, place = np.unique(token[pairs.source] * tokens + token[pairs.target], return_inverse=True)
        keys = np.append(keys, tokens**2 - 1)
        held = np.bincount(token[ends(bags, vocabulary, layer)[0]], minlength=tokens).astype(float)
        shares = np.ones(len(place)) if method == "counts" else pairs.shares(np.ones(len(place)))
        source, target = np.divmod(keys[place], tokens)
        for _ in range(0 if method == "counts" else _ROUNDS):
            fitted = cls(keys, np.bincount(place, shares, len(keys)).astype(float), held)
            # Without a pair's own share, which would vouch for itself.
            children = (fitted.children[place] - shares * (method == "tempered")).clip(0)
            rates = fitted._rates(children, source, target, method)
            shares = pairs.shares(rates * fitted._activity(pairs, source, shares) if method == "tempered" else rates)
        return cls(keys, np.bincount(place, shares, len(keys)).astype(np.float32), held)

    @classmethod
    def stored(cls, arrays: Mapping[str, Tensor], layer: str) -> Self:
        return cls(*(arrays[f"links.{layer}.{field.name}"].numpy() for field in fields(cls)))

    def weights(self, pairs: Pairs, token: Indices, method: Counting) -> Floats:
        """`token` has each node's, without its bucket."""
        source, target = token[pairs.source], token[pairs.target]
        found = np.searchsorted(self.keys, key := source * len(self.held) + target)
        rates = self._rates(np.where(self.keys[found] == key, self.children[found], 0.0), source, target, method)
        shares = pairs.shares(rates)
        for _ in range(3 if method == "tempered" else 0):
            shares = pairs.shares(rates * self._activity(pairs, source, shares))
        return shares

    def _totals(self) -> tuple[Floats, Floats]:
        """Each token's children, and its parents."""
        as_source, as_target = (
            np.bincount(end, self.children, len(self.held)) for end in np.divmod(self.keys, len(self.held))
        )
        return as_source.astype(float), as_target.astype(float)

    def _rates(self, children: Floats, source: Indices, target: Indices, method: Counting) -> Floats:
        held = (self.held + 1)[source]
        if method == "counts":
            return children / held
        as_source, as_target = self._totals()
        # One more encounter, with the average number of children, speaks for a source that was never seen.
        usual = as_source.sum() / max(self.held.sum(), 1)
        by_chance = (as_source + usual)[source] * ((as_target + 1) / (as_target.sum() + 1))[target]
        prior = 1 if method == "tempered" else _PLAIN_PRIOR
        trusted = children**2 / (children + _TRUSTED_AT) if method == "tempered" else 0
        return np.asarray((trusted + (children - trusted + prior) * by_chance / (by_chance + prior)) / held)

    def _activity(self, pairs: Pairs, source: Indices, shares: Floats) -> Floats:
        """A source that explains more of an encounter's other targets than it usually does is likelier here too."""
        others = np.bincount(pairs.source, shares)[pairs.source] - shares
        return np.asarray((1 + others) / (1 + self._totals()[0] / (self.held + 1))[source])


def fit_links(bags: Bags, vocabulary: Vocabulary) -> dict[str, Tensor]:
    """What a model's folder keeps."""
    fits = {layer: LinkCounts.fit(bags, vocabulary, layer, "tempered") for layer in LAYERS}
    return {f"links.{layer}.{name}": torch.tensor(array) for layer in fits for name, array in vars(fits[layer]).items()}
