"""Resampling whole people. The same seed gives every model the same samples, so that differences are paired."""

from collections.abc import Iterator

import numpy as np

from wardround.arrays import Floats


def resamples(people: int, draws: int, at_once: int, seed: int) -> Iterator[Floats]:
    """[samples, people]: how often each is drawn. The first is the sample itself."""
    rng = np.random.default_rng(seed)
    yield np.ones((1, people))
    for done in range(0, draws, at_once):
        drawn = rng.integers(people, size=(min(at_once, draws - done), people))
        yield np.array([np.bincount(each, minlength=people) for each in drawn], dtype=float)
