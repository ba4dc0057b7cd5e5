"""A test's results as buckets and as numbers. Both scales come from the training people."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri

from wardround.arrays import Floats

_KNOTS, _SCALE = ndtr(np.linspace(-2.5, 2.5, 11)), 0.7
"""`_SCALE` weighs a standard deviation against a code's presence, in a ridge penalty."""
SUMMARIES = 3


def bucket_edges(values: Floats, counts: Floats, buckets: int) -> tuple[float, ...]:
    """From the distinct values in order, and how often each occurs."""
    edges = np.quantile(values, np.arange(1, buckets) / buckets, method="inverted_cdf", weights=counts)
    return tuple(sorted(set(edges) - {values[-1]}))


def normal_scores(values: Floats, counts: Floats) -> tuple[tuple[float, float], ...]:
    """Some values, each with the standard normal quantile of its mid-rank."""
    below = counts.cumsum() / counts.sum()
    at = np.unique(np.searchsorted(below, _KNOTS))
    scores = ndtri(below - counts / counts.sum() / 2)[at].round(3)
    return tuple(zip(values[at], scores, strict=True)) if len(at) > 1 else ()


def summaries(scores: pd.DataFrame, encounters: int, tests: int) -> csr_array:
    """From rows of encounter, test, value, score and hours: the last score, and the furthest above and below 0."""
    keys = scores["encounter"].to_numpy() * tests + scores["test"].to_numpy()
    hours, by_test = scores["hours"].fillna(-np.inf), scores["score"].groupby(keys)
    # Of several at the last hour it is the mean, in which a row that is repeated counts once.
    latest = scores.assign(key=keys)[hours == hours.groupby(keys).transform("max")]
    last = latest.drop_duplicates(["key", "value"]).groupby("key")["score"].mean()
    values = _SCALE * np.column_stack([last, by_test.max().clip(lower=0), by_test.min().clip(upper=0)]).ravel()
    encounter, test = (
        np.repeat(each, SUMMARIES).astype(np.int32) for each in np.divmod(last.index.to_numpy(), max(tests, 1))
    )
    columns = SUMMARIES * test + np.tile(np.arange(SUMMARIES, dtype=np.int32), len(last))
    found = csr_array((values.astype(np.float32), (encounter, columns)), (encounters, SUMMARIES * tests))
    found.eliminate_zeros()
    return found
