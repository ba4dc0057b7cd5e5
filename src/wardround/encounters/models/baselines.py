"""The plain baselines for mortality. scikit-learn fits them, and only their numbers are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from wardround.arrays import Flags, Floats, Indices
from wardround.encounters.models.model import Model, presence
from wardround.encounters.models.neural import Neural
from wardround.encounters.networks.network import Logistic
from wardround.encounters.tasks import Examples
from wardround.encounters.vocabulary import Bags
from wardround.learning.batching import Windows
from wardround.learning.split import places_of

_PENALTIES, _INNER_FOLDS, _ENOUGH_DEATHS = np.logspace(3, -1, 9), 3, 100
_TREES, _DEPTH, _RATE = 400, 4, 0.03


@dataclass(frozen=True)
class _Examples:
    codes: csr_array
    died: Floats

    def part(self, chosen: Flags) -> Self:
        return type(self)(self.codes[np.flatnonzero(chosen)], self.died[chosen])

    def ridge(self, penalty: float) -> LogisticRegression:
        return LogisticRegression(C=1 / penalty, max_iter=500).fit(self.codes, self.died)

    def loss(self, logits: Floats) -> float:
        return float(np.logaddexp(0, np.where(self.died, -1, 1) * logits.ravel()).mean())


def _examples(model: Model, *sides: Examples) -> list[_Examples]:
    tokens = len(model.vocabulary.kinds)
    return [_Examples(presence(each.bags, tokens)[each.asked], each.answers.toarray()[each.asked, 0]) for each in sides]


def _history(losses: Sequence[Sequence[float]]) -> pd.DataFrame:
    history = pd.DataFrame(losses, columns=["training_loss", "validation_loss"])
    return history.set_axis(pd.RangeIndex(1, len(history) + 1, name="epoch")).reset_index()


def fit_logistic(
    model: Neural, train: Examples, validation_examples: Examples, people: "pd.Series[str]"
) -> pd.DataFrame:
    """Ridge logistic regression. Where few die in validation, folds of training `people` help choose the penalty."""
    training, validation = sides = _examples(model, train, validation_examples)
    trials, fold = [(training, validation)], places_of(people.iloc[train.asked], 0) % _INNER_FOLDS
    if validation.died.sum() < _ENOUGH_DEATHS:
        trials += [(training.part(fold != each), training.part(fold == each)) for each in range(_INNER_FOLDS)]
    losses = np.zeros(len(_PENALTIES))
    for fitted_on, scored in trials:
        if len(scored.died) and len(np.unique(fitted_on.died)) == 2:
            fits = (fitted_on.ridge(penalty) for penalty in _PENALTIES)
            losses += [len(scored.died) * scored.loss(fit.decision_function(scored.codes)) for fit in fits]
    best = training.ridge(_PENALTIES[losses.argmin()])
    history = _history([[side.loss(best.decision_function(side.codes)) for side in sides]])
    assert isinstance(model.network, Logistic)
    model.network.load_state_dict({"weight": torch.tensor(best.coef_.T), "bias": torch.tensor(best.intercept_)})
    return history


class Trees(Model):
    def fit(self, train: Examples, validation_examples: Examples) -> pd.DataFrame:
        """Gradient boosting, cut at the tree that validation likes best. An epoch is a tree."""
        training, _ = sides = _examples(self, train, validation_examples)
        boosted = GradientBoostingClassifier(
            n_estimators=min(_TREES, self.card.settings.max_updates or _TREES),
            max_depth=_DEPTH,
            learning_rate=_RATE,
            min_samples_leaf=10,
            max_features="sqrt",
            random_state=self.card.settings.seed % 2**32,
        ).fit(training.codes, training.died)
        stages = zip(*(map(side.loss, boosted.staged_decision_function(side.codes)) for side in sides), strict=True)
        history = _history(list(stages))
        trees = [each.tree_ for each in boosted.estimators_[: history["validation_loss"].argmin() + 1, 0]]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        arrays = {
            name: np.concatenate([getattr(tree, name).ravel() for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold", "value")
        }
        for name in ("children_left", "children_right"):
            # A leaf leads to itself.
            arrays[name] = np.where(arrays[name] < 0, np.arange(sum(sizes)), arrays[name] + np.repeat(roots, sizes))
        arrays |= {"roots": roots, "feature": arrays["feature"].clip(0), "value": _RATE * arrays["value"]}
        arrays["start"] = np.log([training.died.mean() / (1 - training.died.mean())])
        self.counted = {f"trees.{name}": torch.tensor(array) for name, array in arrays.items()}
        return history

    def batch_probabilities(self, bags: Bags, chosen: Windows) -> tuple[Indices, Floats]:
        trees = {name.removeprefix("trees."): array.numpy() for name, array in self.counted.items()}
        which = bags.owner[chosen.first]
        nodes = Bags(np.repeat(np.arange(len(which)), chosen.length), bags.token[chosen.rows], bags.code[chosen.rows])
        codes, at = presence(nodes, len(self.vocabulary.kinds)).toarray(), np.tile(trees["roots"], (len(which), 1))
        for _ in range(_DEPTH):
            goes_left = np.take_along_axis(codes, trees["feature"][at], 1) <= trees["threshold"][at]
            at = np.where(goes_left, trees["children_left"][at], trees["children_right"][at])
        return which, expit(trees["start"] + trees["value"][at].sum(1, keepdims=True))
