"""A user's function as a policy, with the checks that it cannot be trusted to make itself."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.files.errors import WardroundError
from wardround.files.user_code import blaming_the_code
from wardround.learning.batching import Windows
from wardround.policies.policy import PolicyFunction

ROUNDING = 0.02
"""How far from 1 a row's probabilities may sum."""
_STAYS_TO_CUT, _TOLERANCE = 300, 1e-3


def checked_function(place: str, code: object) -> PolicyFunction:
    """`code` is a function, or has one named `probabilities`."""
    function = getattr(code, "probabilities", code)
    if not callable(function):
        remedy = " It is a learner: train it first, or name it in a study." if hasattr(code, "fit") else ""
        raise WardroundError(f"{place} needs a function probabilities(table), with a row for each row.{remedy}")

    def checked(table: pd.DataFrame) -> Floats:
        with blaming_the_code(place):
            probabilities = np.asarray(function(table.copy()), dtype=float)
        if probabilities.ndim != 2 or len(probabilities) != len(table):
            raise WardroundError(
                f"{place} gave an array of shape {probabilities.shape} for {len(table):,} rows. "
                "Give a row for each row, and a column for each action."
            )
        sums = probabilities.sum(axis=1, keepdims=True)
        if (wrong := (probabilities < 0).any(axis=1) | ~(np.abs(sums[:, 0] - 1) <= ROUNDING)).any():
            stay, step = (table[name].iloc[wrong.argmax()] for name in ("stay_id", "step"))
            raise WardroundError(
                f"{place} gave no probabilities for stay {stay}, step {step}. They must be 0 or more, and sum to 1."
            )
        return np.asarray(probabilities / sums)

    return checked


def refuse_hindsight(
    name: str, function: PolicyFunction, rows: pd.DataFrame, stays: Windows, treatments: Sequence[str], given: Floats
) -> None:
    """Cut some stays off at a decision and blank its treatment. An honest policy answers as it has `given`."""
    rng = np.random.default_rng(0)
    some = stays[np.sort(rng.permutation(len(stays))[:_STAYS_TO_CUT])]
    cut = Windows(some.first, rng.integers(1, some.length + 1))
    so_far = rows.iloc[cut.rows].reset_index(drop=True)
    for column in treatments:
        so_far[column] = so_far[column].mask(so_far.index.isin(cut.ends))
    again, before = function(so_far)[cut.ends], given[cut.rows[cut.ends]]
    differs = np.abs(again - before).max(axis=1) > _TOLERANCE if again.shape == before.shape else np.ones(1, bool)
    if differs.any():
        stay, step = (so_far[column].iloc[cut.ends[differs.argmax()]] for column in ("stay_id", "step"))
        raise WardroundError(
            f"{name} answers differently for stay {stay}, step {step} once the table ends there. A policy "
            "may read only a stay's state so far and its earlier treatments: not the future, nor other stays."
        )
