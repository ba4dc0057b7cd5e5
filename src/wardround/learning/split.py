"""A person's split depends on their id and the split seed, and on nothing else."""

import hashlib
from collections.abc import Iterable, Mapping

import numpy as np
import numpy.typing as npt


def split_of(people: Iterable[str], seed: int, shares: Mapping[str, float]) -> npt.NDArray[np.str_]:
    digests = (hashlib.sha256(f"{seed}:{person}".encode()).digest() for person in people)
    draws = [int.from_bytes(digest[:6]) / 2**48 for digest in digests]
    return np.array(list(shares))[np.digitize(draws, np.cumsum(list(shares.values()))[:-1])]
