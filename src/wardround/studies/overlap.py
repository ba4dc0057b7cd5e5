"""Whether two tables hold some of the same patients, or come from the same hospital."""

from typing import TypeVar

import numpy as np
import numpy.typing as npt
import pandas as pd
from pandas.util import hash_pandas_object

from wardround.clinical.databases import share_patients
from wardround.trajectories.table import Trajectories

_BEYOND_CHANCE = 5  # standard deviations
_FEWEST, _ALIKE, _SAMPLE = 5, 0.5, 300
_LOOKALIKES, _FEWEST_TWINS, _SHARE_OF_TWINS = 0.01, 8, 0.06
Values = TypeVar("Values", pd.DataFrame, "pd.Series[float]")


def overlap(first: Trajectories, second: Trajectories) -> str:
    """How they overlap, in words; or nothing."""
    theirs = {*second.features, *second.acuities}
    columns = [name for name in (*first.features, *first.acuities) if name in theirs]
    if _are_copies(first, second, columns) or _share_ids(first, second, columns) or _have_twins(first, second, columns):
        return "it holds some of the same patients"
    databases = first.cohort.get("database"), second.cohort.get("database")
    if share_patients(*databases):
        return "MIMIC-III and MIMIC-IV come from one hospital, and share the patients of 2008 to 2012 under other ids"
    if databases[0] == databases[1] and str(databases[0]).startswith("MIMIC"):
        return "it comes from the same hospital"
    return ""


def _are_copies(first: Trajectories, second: Trajectories, columns: list[str]) -> bool:
    """Whether they have the very same rows, under whatever ids. It finds those with too few states for the others."""
    names = [*columns, *(name for name in first.treatments if name in second.treatments)]
    if not names:
        return False
    ours, theirs = (np.sort(hash_pandas_object(_rounded(table.rows[names]), index=False)) for table in (first, second))
    return np.array_equal(ours, theirs)


def _share_ids(first: Trajectories, second: Trajectories, columns: list[str]) -> bool:
    """Any two tables may be numbered alike, so those with the same id must also resemble each other."""
    for key in ("patient_id", "stay_id"):
        ours, theirs = (table.rows.groupby(key)[columns].first() for table in (first, second))
        both = ours.index.intersection(theirs.index)
        for name in columns:
            pairs = pd.concat([ours[name][both], theirs[name][both]], axis=1).dropna().rank()
            if _varies(pairs.iloc[:, 0]) and _varies(pairs.iloc[:, 1]):
                correlation = min(np.corrcoef(pairs, rowvar=False)[0, 1], 0.999)
                if correlation > _ALIKE and np.arctanh(correlation) * (len(pairs) - 3) ** 0.5 > _BEYOND_CHANCE:
                    return True
    return False


def _varies(values: "pd.Series[float]") -> bool:
    """In more than a few odd rows."""
    return bool(len(values) - values.value_counts().max() >= _FEWEST)


def _have_twins(first: Trajectories, second: Trajectories, columns: list[str]) -> bool:
    """Under other ids: many stays are more like one of the first table's than its own people are like each other."""
    ours, theirs = (
        table.rows.groupby("stay_id")[["patient_id", *columns]].first().reset_index(drop=True)
        for table in (first, second)
    )
    own, others = (stays.sample(min(len(stays), _SAMPLE), random_state=0) for stays in (ours, theirs))
    person = pd.factorize(ours["patient_id"])[0]
    is_same_person = np.equal.outer(person[own.index], person)
    of_strangers = np.where(is_same_person, 0, _likeness(own[columns], ours[columns], added=0)).max(axis=1)
    of_others = _likeness(others[columns], ours[columns], added=1).max(axis=1)
    twins = (of_others > np.quantile(of_strangers, 1 - _LOOKALIKES, method="higher")).sum()
    return bool(twins >= max(_FEWEST_TWINS, _SHARE_OF_TWINS * len(others)))


def _likeness(asked: pd.DataFrame, known: pd.DataFrame, added: int) -> npt.NDArray[np.float32]:
    """[asked, known]: the sum, over the values that two stays share, of how unusual each is.

    `added` is 1 where the asked are not among the known, so that a shared value is always counted for both stays.
    """
    likeness = np.zeros((len(asked), len(known)), np.float32)
    for name in known:
        wanted, values = (_rounded(stays[name]) for stays in (asked, known))
        counts = values.map(values.value_counts()).fillna(1).to_numpy(np.float32) + added
        surprisal = np.log(len(values) / counts)
        likeness += np.equal.outer(wanted.to_numpy(), values.to_numpy()) * surprisal
    return likeness


def _rounded(values: Values) -> Values:
    """Alike where they differ only in how finely they were saved."""
    return values.astype("float32").round(2) + 0
