"""The trial's default nuisance model: a penalised linear model and gradient boosting, blended on held-out people."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from wardround.arrays import Floats, Indices
from wardround.files.user_code import blaming_the_code

Predictor = Callable[[Floats], Floats]
_HELD_OUT_EVERY, _FEWEST_ROWS, _FEWEST_FOR_TREES = 7, 60, 400
_RIDGES, _BLENDS = (1, 30, 1000, 30_000), np.linspace(0, 1, 11)
_TREES = {"max_iter": 60, "max_depth": 3, "min_samples_leaf": 30, "max_bins": 32, "early_stopping": False}


def regress(x: Floats, y: Floats, person: Indices, seed: int, users: Any = None) -> Predictor:
    """`person` numbers each row's. `users` is a scikit-learn regressor to fit instead."""
    held = person % _HELD_OUT_EVERY == 0
    if len(y) < _FEWEST_ROWS or held.all() or not held.any():
        return _constant(y.mean() if len(y) else 0)
    if users is not None:
        with blaming_the_code("The outcome model"):
            users.fit(x, y)
        return lambda rows: np.asarray(users.predict(rows), dtype=float)
    fits = [Ridge(ridge).fit(x[~held], y[~held]) for ridge in _RIDGES]
    linear = min(fits, key=lambda each: np.square(each.predict(x[held]) - y[held]).sum())
    if len(y) < _FEWEST_FOR_TREES:
        return lambda rows: np.asarray(linear.predict(rows))
    left = y - linear.predict(x)
    trees = HistGradientBoostingRegressor(**_TREES, random_state=seed % 2**32).fit(x[~held], left[~held])
    added = trees.predict(x[held])
    blend = min(_BLENDS, key=lambda share: np.square(left[held] - share * added).sum())
    return lambda rows: np.asarray(linear.predict(rows) + blend * trees.predict(rows))


def classify(x: Floats, y: Floats, person: Indices, seed: int, users: Any = None) -> Predictor:
    """As `regress`, for the probability that y is 1."""
    held = person % _HELD_OUT_EVERY == 0
    if len(y) < _FEWEST_ROWS or not held.any() or len(np.unique(y[~held])) < 2:
        return _constant((y.sum() + 0.5) / (len(y) + 1))
    if users is not None:
        with blaming_the_code("The propensity model"):
            users.fit(x, y)
        return lambda rows: np.asarray(users.predict_proba(rows)[:, 1], dtype=float)

    def log_likelihood(p: Floats) -> float:
        return float((xlogy(y[held], p) + xlogy(1 - y[held], 1 - p)).sum())

    fits = [LogisticRegression(C=1 / ridge, solver="newton-cholesky").fit(x[~held], y[~held]) for ridge in _RIDGES[:-1]]
    linear = max(fits, key=lambda each: log_likelihood(each.predict_proba(x[held])[:, 1]))
    if len(y) < _FEWEST_FOR_TREES:
        return lambda rows: np.asarray(linear.predict_proba(rows)[:, 1])

    def with_score(rows: Floats) -> Floats:
        return np.column_stack([linear.decision_function(rows), rows])

    trees = HistGradientBoostingClassifier(**_TREES, random_state=seed % 2**32).fit(with_score(x[~held]), y[~held])

    def both(rows: Floats) -> Floats:
        return np.column_stack([linear.predict_proba(rows)[:, 1], trees.predict_proba(with_score(rows))[:, 1]])

    on_held = both(x[held])
    blend = max(_BLENDS, key=lambda share: log_likelihood(on_held @ (1 - share, share)))
    return lambda rows: both(rows) @ np.array([1 - blend, blend])


def _constant(value: float) -> Predictor:
    return lambda rows: np.full(len(rows), float(value))
