"""A table's decisions as arrays, each with a summary of what was known before it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wardround.arrays import Flags, Floats, Indices
from wardround.learning.batching import Windows
from wardround.sepsis.trajectories.returns import decisions, returns_to_go, rewards
from wardround.sepsis.trajectories.scaling import Column, scale
from wardround.sepsis.trajectories.table import Trajectories
from wardround.sepsis.trajectories.treatments import Doses, Numbered

# The past is scaled down, so that a network leans on it only where the present does not suffice.
_PAST_SCALE = 0.3
_STEP_SCALES = np.array([1, 3, 10, 30])


class Histories(NamedTuple):
    """A row for each decision."""

    whole: Tensor
    """The present; then the step, the last action, and the recent and overall means of earlier states and actions."""
    present: Tensor
    """Each variable, then a flag for each that can be unknown."""
    variables: int


@dataclass(frozen=True)
class Logs:
    table: Trajectories
    treatments: Doses | Numbered
    rows: Indices
    """Each decision's row in `table`."""
    stays: Windows
    action: Indices
    reward: Floats
    """Their sum is 1 for survival and 0 for death, where the table has `died`."""
    is_training: Flags
    """Whether a policy may have learnt from the decision."""

    @classmethod
    def of(cls, table: Trajectories, treatments: Doses | Numbered, is_training: Flags) -> Self:
        decided = decisions(table)
        stays = Windows.end_to_end(decided.length)
        actions = treatments.actions(table)[decided.rows]
        return cls(table, treatments, decided.rows, stays, actions, rewards(table, death=0), is_training[decided.rows])

    @property
    def is_survival(self) -> bool:
        return "died" in self.table.rows

    @cached_property
    def first_rows(self) -> pd.DataFrame:
        """One for each stay."""
        return self.table.rows.iloc[self.rows[self.stays.first]]

    @cached_property
    def undecided(self) -> Indices:
        """The one row of each stay that ended in its first step."""
        return np.setdiff1d(self.table.stays.first, self.rows)

    def returns_of(self, first_rows: Indices) -> Floats:
        returns = returns_to_go(self.table)[first_rows]
        return returns.clip(min=0) if self.is_survival else returns

    @cached_property
    def is_last(self) -> Flags:
        return self.stays.is_last

    @cached_property
    def to_go(self) -> Floats:
        from_here = self.reward[::-1].cumsum()[::-1]
        to_go: Floats = from_here - self.per_decision(np.append(from_here, 0)[self.stays.ends + 1])
        return to_go.round(9)

    def per_decision(self, per_stay: np.ndarray) -> np.ndarray:
        return np.repeat(per_stay, self.stays.length)

    def histories(self, fitted_on: Flags) -> Histories:
        names = [*self.table.features, *self.table.acuities]
        known = self.table.take(self.rows[fitted_on])
        columns = [Column.fit(known, name) for name in names]
        scaled = scale(columns, self.table.values(names)[self.rows])
        is_unknown = np.isnan(scaled[:, [column.is_ever_unknown for column in columns]])
        state = np.hstack([np.nan_to_num(scaled), is_unknown], dtype=np.float32)
        action = np.zeros((len(state), self.treatments.count), np.float32)
        action[np.arange(len(action)), self.action] = 1

        events, positions = np.hstack([state[:, : len(names)], action]), self.stays.positions
        recent, overall, last_action = np.zeros_like(events), np.zeros_like(events), np.zeros_like(action)
        for step in range(1, int(self.stays.length.max())):
            now = self.stays.first[self.stays.length > step] + step
            recent[now] = recent[now - 1] + (events[now - 1] - recent[now - 1]) / min(step, 2)
            overall[now] = overall[now - 1] + (events[now - 1] - overall[now - 1]) / step
            last_action[now] = action[now - 1]
        clock = 4 * np.exp(-positions[:, None] / _STEP_SCALES) - 2
        parts = [state, clock, last_action, _PAST_SCALE * recent, _PAST_SCALE * overall]
        return Histories(torch.from_numpy(np.hstack(parts, dtype=np.float32)), torch.from_numpy(state), len(names))
