"""The links that could exist: from each diagnosis to each treatment of an encounter, and from treatments to labs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from wardround.arrays import Floats, Indices
from wardround.encounters.bags import Bags
from wardround.encounters.vocabulary import DIAGNOSIS, FIRST, LAB, MEDICATION, PROCEDURE, Vocabulary
from wardround.learning.batching import Windows

LAYERS = {"treatments": ([DIAGNOSIS], [MEDICATION, PROCEDURE]), "labs": ([MEDICATION, PROCEDURE], [LAB])}
"""By name: the kinds of source, and of target."""


@dataclass(frozen=True)
class Pairs:
    """Places in the bags. A test with results in several buckets is one code here, by its first node."""

    source: Indices
    target: Indices

    @classmethod
    def of(cls, bags: Bags, vocabulary: Vocabulary, layer: str) -> Self:
        sources, targets = ends(bags, vocabulary, layer)
        counts = np.bincount(bags.owner[sources], minlength=len(bags.windows))
        runs = Windows.end_to_end(counts)[bags.owner[targets]]
        return cls(sources[runs.rows], np.repeat(targets, runs.length))

    def shares(self, strengths: Floats) -> Floats:
        """Each source's part of its target."""
        strengths = strengths + 1e-30
        return strengths / np.bincount(self.target, strengths)[self.target]


def ends(bags: Bags, vocabulary: Vocabulary, layer: str) -> tuple[Indices, Indices]:
    is_first = ~pd.Series(bags.owner.astype(np.intp) * 2**31 + bags.code).duplicated().to_numpy()
    sources, targets = (
        np.flatnonzero(is_first & np.isin(vocabulary.kinds, kinds)[bags.token]) for kinds in LAYERS[layer]
    )
    return sources, targets


def pair_counts(bags: Bags, vocabulary: Vocabulary, layer: str) -> Indices:
    """For each encounter."""
    sources, targets = (np.bincount(bags.owner[end], minlength=len(bags)) for end in ends(bags, vocabulary, layer))
    return sources * targets


def plain_tokens(bags: Bags, vocabulary: Vocabulary) -> Indices:
    """Each node's token, without its bucket."""
    entry = vocabulary.tokens["entry"].to_numpy()
    return np.where(bags.token < FIRST, bags.token, np.searchsorted(entry, entry)[bags.token])
