"""How people are divided."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from wardround.arrays import Splits
from wardround.files.errors import WardroundError, listed
from wardround.learning.split import places_of, split_of

SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}


def by_person(encounters: pd.DataFrame, seed: int) -> Splits:
    person, people = pd.factorize(encounters["patient_id"].astype(str))
    return split_of(people, seed, SHARES)[person]


def holding_out(sites: Sequence[str], encounters: pd.DataFrame, splits: Splits, *, is_own: bool) -> Splits:
    """The sites' encounters are the test. Their people's encounters elsewhere are in no split.

    Nor are those whom the table's own split holds out.
    """
    if unknown := sorted(set(sites) - set(encounters["site"])):
        known = listed(sorted(set(encounters["site"]) - {""})) or "none"
        raise WardroundError(f"The table has no site {listed(unknown)}. Its sites: {known}.")
    is_held = encounters["site"].isin(sites)
    was_there = encounters["patient_id"].isin(encounters["patient_id"][is_held])
    return np.select([is_held, was_there, splits == "test"], ["test", "", "" if is_own else "train"], splits)


def cross_validation(encounters: pd.DataFrame, folds: int, seed: int) -> Iterator[Splits]:
    """Each person is tested once. An eighth of the others validate, as in 8:1:1.

    Those who died are dealt first, so that every fold and every validation group has its share of them.
    """
    has_died = (encounters["died"] == 1).groupby(encounters["patient_id"]).transform("any").to_numpy()
    places = np.unique(places_of(encounters["patient_id"], seed) - len(encounters) * has_died, return_inverse=True)[1]
    for fold in range(folds):
        yield np.select([places % folds == fold, (places // folds + fold) % 8 == 0], ["test", "validation"], "train")
