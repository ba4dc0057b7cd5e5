"""Each decision's covariates: the state, and a summary of what was known before it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wardround.arrays import Flags, Floats, Indices
from wardround.evaluation.logs import Logs
from wardround.evaluation.nuisance.covariates import group_features, variables
from wardround.trajectories.scaling import Column, scale

# The past is scaled down, so that a network leans on it only where the present does not suffice.
_PAST_SCALE = 0.3
_STEP_SCALES = np.array([1, 3, 10, 30])


class Histories(NamedTuple):
    """A row for each decision."""

    whole: Tensor
    """The present; then the step, the last action, and the recent and overall means of earlier states and actions."""
    present: Tensor
    """Each variable, then a flag for each that can be unknown, then the hospital."""
    variables: int


def scaled_states(logs: Logs, fitted_on: Flags | Indices) -> tuple[Floats, Flags]:
    """Each variable, with 0 for unknown; and whether it is unknown, for those that can be."""
    names = variables(logs.table)
    known = logs.table.take(logs.rows[fitted_on])
    columns = [Column.fit(known, name) for name in names]
    scaled = scale(columns, logs.table.values(names)[logs.rows])
    return np.nan_to_num(scaled), np.isnan(scaled[:, [column.is_ever_unknown for column in columns]])


def histories(logs: Logs, fitted_on: Flags) -> Histories:
    values, is_unknown = scaled_states(logs, fitted_on)
    site = group_features(logs.table).repeat(logs.table.stays.length, axis=0)[logs.rows]
    state, count = np.hstack([values, is_unknown, site], dtype=np.float32), values.shape[1]
    action = np.zeros((len(state), logs.action_space.count), np.float32)
    action[np.arange(len(action)), logs.action] = 1

    events, positions = np.hstack([state[:, :count], action]), logs.stays.positions
    recent, overall, last_action = np.zeros_like(events), np.zeros_like(events), np.zeros_like(action)
    for step in range(1, int(logs.stays.length.max())):
        now = logs.stays.first[logs.stays.length > step] + step
        recent[now] = recent[now - 1] + (events[now - 1] - recent[now - 1]) / min(step, 2)
        overall[now] = overall[now - 1] + (events[now - 1] - overall[now - 1]) / step
        last_action[now] = action[now - 1]
    clock = 4 * np.exp(-positions[:, None] / _STEP_SCALES) - 2
    parts = [state, clock, last_action, _PAST_SCALE * recent, _PAST_SCALE * overall]
    return Histories(torch.from_numpy(np.hstack(parts, dtype=np.float32)), torch.from_numpy(state), count)
