"""A model's answers, boiled down to what every score and every resample needs."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import logit

from wardround.arrays import Flags, Floats, Indices
from wardround.encounters.facts import is_outcome
from wardround.encounters.models.model import Model
from wardround.encounters.table import Encounters
from wardround.learning.split import places_of

_LOGIT_STEP, _MOST_PEOPLE, _POOLS, _MOST_RANKS = 0.02, 5000, 500, 1_000_000


class Predictions(NamedTuple):
    """`place` is an encounter's in the whole table."""

    encounters: pd.DataFrame
    """place, repeat, and each metric that is a mean over encounters"""
    ranks: pd.DataFrame
    """place, repeat, score, and how many true and false answers got that score"""

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*(pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True)))

    def of_repeat(self, repeat: int) -> Self:
        return type(self)(*(frame.assign(repeat=repeat) for frame in self))


def ranks_of(place: Indices, probabilities: Floats, is_true: Flags) -> pd.DataFrame:
    """Scores are rounded, to a fiftieth of a logit, so that millions of them can be resampled."""
    steps = (logit(probabilities.clip(1e-12, 1 - 1e-12)) / _LOGIT_STEP).round()
    counts = pd.Series(is_true).groupby([place, steps]).agg(["sum", "size"]).rename_axis(["place", "score"])
    return pd.DataFrame({"true": counts["sum"], "false": counts["size"] - counts["sum"]}).reset_index()


def of_risks(risks: "pd.Series[float]", events: "pd.Series[float]") -> Predictions:
    """Both are indexed by place. Where either is unknown, there is no answer."""
    both = pd.DataFrame({"score": risks, "true": events}).dropna().rename_axis("place").reset_index()
    risk, truth = both["score"], both["true"]
    means = both[["place"]].assign(accuracy=((risk > 0.5) == truth).astype(float), brier=(risk - truth) ** 2)
    return Predictions(means, both.assign(false=1 - truth)).of_repeat(0)


def ask(model: Model, table: Encounters, seed: int = 0) -> Predictions:
    """`seed` chooses the hidden diagnoses."""
    table = table.predicting(model.card.task)
    examples, places = model.examples.for_scoring(model.vocabulary.encode(table), table, seed), table.encounters.index
    batches = model.probabilities(examples.bags, examples.asked)
    if is_outcome(model.card.task):
        risks = np.full(len(table), np.nan)
        for which, probabilities in batches:
            risks[which] = probabilities[:, 0]
        return of_risks(pd.Series(risks, places), table.encounters["outcome"])

    nothing, pooled = np.zeros(0, np.intp), places.to_numpy().copy()
    pooled[examples.asked] = _pools(table.take(examples.asked))
    parts = [Predictions(pd.DataFrame({"place": nothing}), ranks_of(nothing, np.zeros(0), nothing > 0))]
    for which, probabilities in batches:
        is_true = examples.answers[which].toarray()
        hits = np.take_along_axis(is_true, np.argsort(-probabilities, kind="stable"), 1).cumsum(1)
        # A true code that the model does not know is a miss here, and is no part of the areas.
        wanted = is_true.sum(1) + examples.unknowable[which]
        means = {"accuracy": hits[np.arange(len(which)), wanted.clip(max=hits.shape[1]) - 1] / wanted}
        if model.card.task == "diagnosis":
            means["top5"] = hits[:, :5][:, -1].astype(float)
        ranks = ranks_of(np.repeat(pooled[which], probabilities.shape[1]), probabilities.ravel(), is_true.ravel())
        parts.append(Predictions(pd.DataFrame({"place": places[which], **means}), ranks))
        if sum(len(each.ranks) for each in parts[1:]) > _MOST_RANKS:
            parts = [_summed(Predictions.joined(parts))]
    return _summed(Predictions.joined(parts)).of_repeat(0)


def _pools(table: Encounters) -> Indices:
    """The place that each encounter's ranks are filed under. Very many people are resampled in random pools."""
    people, places = table.encounters["patient_id"], table.encounters.index.to_series()
    if people.nunique() <= _MOST_PEOPLE:
        return places.to_numpy()
    return places.groupby(places_of(people, 0) % _POOLS).transform("first").to_numpy()


def _summed(answers: Predictions) -> Predictions:
    return answers._replace(ranks=answers.ranks.groupby(["place", "score"], as_index=False).sum())
