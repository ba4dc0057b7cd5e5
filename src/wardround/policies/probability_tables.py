"""A policy from any other tool, as a table of stay_id, step, p_0, p_1, ..."""

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.files.errors import WardroundError, without_renaming
from wardround.files.frames import TableLike
from wardround.files.reading import Form, read_table
from wardround.policies.functions import ROUNDING


class ProbabilityTable:
    def __init__(self, source: TableLike) -> None:
        with without_renaming():
            table = read_table(source, Form(("stay_id", "step", "p_0")))
        names = [f"p_{action}" for action in range(table.cells.filter(regex=r"^p_\d+$").shape[1])]
        if missing := [name for name in names if name not in table.cells]:
            raise WardroundError(f"{table.name} has no column {missing[0]}. Give one for each action, from p_0.")
        self._decisions = pd.MultiIndex.from_arrays([table.identifiers("stay_id"), table.numbers("step")])
        table.refuse(self._decisions.duplicated(), "step", "comes twice in its stay. Keep one row a step.")
        probabilities = np.column_stack([table.numbers(name) for name in names])
        is_filled = ~np.isnan(probabilities).all(axis=1)
        for name, column in zip(names, probabilities.T, strict=True):
            is_wrong = is_filled & ~(column >= 0)
            table.refuse(is_wrong, name, "is no probability. Write 0 for an action that is never taken.")
        if (wrong := is_filled & (np.abs(probabilities.sum(axis=1) - 1) > ROUNDING)).any():
            total = probabilities[wrong.argmax()].sum()
            table.refuse(wrong, "p_0", f"starts probabilities that sum to {total:.4g}. They must sum to 1.")
        # A row that is not found has the place -1.
        self._probabilities: Floats = np.vstack(
            [probabilities / probabilities.sum(axis=1, keepdims=True), np.full(len(names), np.nan)]
        )

    def __call__(self, table: pd.DataFrame) -> Floats:
        wanted = pd.MultiIndex.from_arrays([table["stay_id"].astype("string"), table["step"].astype(float)])
        return self._probabilities[self._decisions.get_indexer(wanted)]
