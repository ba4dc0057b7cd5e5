"""Asking a policy about the logged decisions, without letting it see what followed them."""

import numpy as np
import pandas as pd

from wardround.arrays import Floats, Splits
from wardround.files.errors import WardroundError
from wardround.learning.batching import Windows
from wardround.sepsis.evaluation.candidates import Candidate
from wardround.sepsis.trajectories.returns import decisions
from wardround.sepsis.trajectories.table import DOSES, Trajectories

_STAYS_TO_CUT, _TOLERANCE = 300, 1e-3


def visible(table: Trajectories) -> pd.DataFrame:
    """The table as a policy gets it: in order, and with no outcome."""
    rows = table.rows.drop(columns=["died", "reward", "split", "patient_id"], errors="ignore")
    return rows.assign(stay_id=table.labels["stay_id"], step=table.labels["step"]).reset_index(drop=True)


def answers(candidate: Candidate, table: Trajectories, splits: Splits, scored: str) -> Floats:
    """A row of chances for each decision. It is NaN where a table has none."""
    rows, decided = visible(table), decisions(table)
    try:
        chances: Floats = candidate.chances(rows).astype(np.float32)
    except WardroundError as error:
        raise WardroundError(str(error).replace("The table", table.name)) from error.__cause__

    if len(missing := decided.rows[np.isnan(chances[decided.rows, 0]) & (splits[decided.rows] == scored)]):
        stay, step = table.labels.iloc[missing[0]].astype(str)
        raise WardroundError(
            f"{candidate.name} has no probabilities for {len(missing):,} decisions to score, such as stay {stay}, "
            f"step {step}. Give a row for every decision of every {scored} stay."
        )
    if not candidate.model and not candidate.is_table:
        _refuse_hindsight(candidate, rows, decided, chances)
    return chances[decided.rows]


def _refuse_hindsight(candidate: Candidate, rows: pd.DataFrame, stays: Windows, chances: Floats) -> None:
    """Cut some stays off at a decision and blank its treatment. An honest policy answers as before."""
    random = np.random.default_rng(0)
    some = stays[np.sort(random.permutation(len(stays))[:_STAYS_TO_CUT])]
    cut = Windows(some.first, random.integers(1, some.length + 1))
    so_far = rows.iloc[cut.rows].reset_index(drop=True)
    for name in so_far.columns.intersection([*DOSES, "action"]):
        so_far[name] = so_far[name].mask(so_far.index.isin(cut.ends))
    again, before = candidate.chances(so_far)[cut.ends], chances[cut.rows[cut.ends]]
    differs = np.abs(again - before).max(axis=1) > _TOLERANCE if again.shape == before.shape else np.ones(1, bool)
    if differs.any():
        stay, step = (so_far[name].iloc[cut.ends[differs.argmax()]] for name in ("stay_id", "step"))
        raise WardroundError(
            f"{candidate.name} answers differently for stay {stay}, step {step} once the table ends there. A policy "
            "may read only a stay's state so far and its earlier treatments: not the future, nor other stays."
        )
