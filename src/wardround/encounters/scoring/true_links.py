"""Link weights against a simulator's own links, from diagnoses to treatments."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.encounters.links.em import Counting, LinkCounts
from wardround.encounters.links.pairs import Pairs, plain_tokens
from wardround.encounters.links.weights import weigh
from wardround.encounters.models.neural import Neural
from wardround.encounters.scoring.comparison import compare
from wardround.encounters.scoring.predictions import Predictions, ranks_of
from wardround.encounters.table import Encounters

_LAYER = "treatments"
_PLAIN: dict[str, Counting] = {"counts": "counts", "EM": "em"}


def compare_links(
    question: str, training: Encounters, test: Encounters, models: Mapping[str, Neural], seed: int
) -> dict[str, pd.DataFrame]:
    """For each model, alone and as `links` writes it; then for the plain methods and the true probabilities."""
    folder = test.truth
    assert folder
    answers: dict[str, Predictions] = {}
    for name, model in models.items():
        marker = _LinkScorer(folder, model, test)
        if model.card.settings.learn_links and not answers:
            answers["links (tempered EM)"] = marker.mark(weigh(model, marker.bags, marker.pairs, _LAYER, "best")[0])
        answers[f"{name} alone"] = marker.mark(weigh(model, marker.bags, marker.pairs, _LAYER, "network")[0])

    pairs, vocabulary = marker.pairs, model.vocabulary
    bags = vocabulary.encode(training)
    answers["uniform"] = marker.mark(pairs.shares(np.ones(len(pairs.source))))
    for title, method in _PLAIN.items():
        fitted = LinkCounts.fit(bags, vocabulary, _LAYER, method)
        answers[title] = marker.mark(fitted.weights(pairs, plain_tokens(marker.bags, vocabulary), method))
    rates = marker.named.merge(pd.read_parquet(folder / "rates.parquet"), "left", ["source", "target"])["rate"]
    answers["true probabilities"] = marker.mark(pairs.shares(rates.to_numpy()))
    return compare(f"links, learnt from {question}", test, answers, seed)


class _LinkScorer:
    def __init__(self, folder: Path, model: Neural, test: Encounters) -> None:
        self.bags = bags = model.vocabulary.encode(test)
        self.pairs = pairs = Pairs.of(bags, model.vocabulary, _LAYER)
        owners, codes = (
            test.encounters.iloc[bags.owner[pairs.source]],
            model.vocabulary.shown(test).codes["code"].to_numpy()[bags.code],
        )
        self._places = owners.index.to_numpy()
        self.named = pd.DataFrame(
            {"encounter_id": owners["encounter_id"].array, "source": codes[pairs.source], "target": codes[pairs.target]}
        )
        links = pd.read_parquet(folder / "links.parquet", columns=list(self.named.columns)).assign(is_link=1)
        self._is_link = self.named.merge(links, "left")["is_link"].notna().to_numpy()

    def mark(self, shares: Floats) -> Predictions:
        """Accuracy is how often a treatment's likeliest diagnosis is a true reason for it. Ties share the credit."""
        rows = pd.DataFrame({"place": self._places, "target": self.pairs.target, "accuracy": self._is_link})
        best = rows[shares == pd.Series(shares).groupby(self.pairs.target).transform("max")]
        means = best.groupby(["place", "target"]).mean().groupby("place").mean().reset_index()
        return Predictions(means, ranks_of(self._places, shares, self._is_link)).of_repeat(0)
