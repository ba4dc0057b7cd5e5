"""A table against what a model saw in training: inputs that are empty, or on another scale."""

from collections.abc import Iterator, Sequence

import numpy as np

from wardround.files.errors import listed, note, warn
from wardround.files.findings import Finding, act_on
from wardround.trajectories.scaling import Column, is_outlier
from wardround.trajectories.table import Trajectories

# In training standard deviations.
_FAR_BEYOND, _SHIFTED, _BY_CHANCE = 4, 1.5, 6
_UNLIKELY, _MANY_MORE_EMPTY, _A_FEW_SICKER = 1e-4, 0.25, 0.1


def compare_with_training(table: Trajectories, columns: Sequence[Column]) -> None:
    learnt = [column for column in columns if column.high > column.low]
    if empty := _empty(table, learnt):
        warn(
            f"{table.name}: {len(empty)} of the model's {len(columns)} inputs are empty throughout, and were known in "
            f"training: {listed(empty)}. Each is taken to be typical, so the answers rest on the rest."
        )
    act_on(table.name, _other_scales(table, learnt))


def _empty(table: Trajectories, columns: Sequence[Column]) -> list[str]:
    """One patient often lacks a few tests. Many patients seldom lack one, and nobody lacks most."""
    known = np.array(
        [(1 - each.is_ever_unknown / 2) if each.known_at_first is None else each.known_at_first for each in columns]
    )
    probability = (1 - known) ** len(table.stays)
    is_empty = table.rows[[each.name for each in columns]].isna().all().to_numpy(copy=True)
    if is_empty.sum() - probability.sum() <= max(_MANY_MORE_EMPTY * len(columns), 1):
        is_empty &= probability < _UNLIKELY
    return [each.name for each, is_named in zip(columns, is_empty, strict=True) if is_named]


def _other_scales(table: Trajectories, columns: Sequence[Column]) -> Iterator[Finding]:
    stay = np.repeat(np.arange(len(table.stays)), table.stays.length)
    for column in columns:
        values = table.values([column.name])[:, 0]
        if not (is_known := ~np.isnan(values)).any():
            continue
        median, stays = np.median(values[is_known]), np.count_nonzero(np.bincount(stay[is_known]))
        low, usual, high, here = column.z_scores(np.array([column.low, column.median, column.high, median]))
        scores, seen = column.z_scores(values), f"{column.low:g} to {column.high:g}"
        is_far = (scores < low - _FAR_BEYOND) | (scores > high + _FAR_BEYOND)
        if column.is_binary:
            is_far = (values < 0) | (values > 1)
        if not column.is_binary and abs(here - usual) > _SHIFTED + _BY_CHANCE / np.sqrt(stays):
            problem = f"its median is {median:g}, and was {column.median:g} in training. Is it in another unit?"
            yield Finding(column.name, (), problem)
        elif is_far.any():
            problem = f"a value is far beyond training's {seen}, so the answer there is a guess."
            if len(np.unique(stay[is_far])) > _A_FEW_SICKER * stays or is_outlier(values)[is_far].any():
                yield Finding(
                    column.name,
                    table.numbered(is_far),
                    f"{problem} Is it in another unit, or a slip?",
                    example=values[is_far][0],
                )
            else:
                note(Finding(column.name, table.numbered(is_far), problem).words(table.name))
