"""Columns that give away the outcome, the stay's end, or their own row's treatment."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.files.findings import Finding
from wardround.learning.batching import Windows
from wardround.trajectories.returns import returns_to_go
from wardround.trajectories.table import NUMBERED, Trajectories

_OF_THE_END = re.compile(
    r"mort(?:a|$|_)|death|died|dead|surviv|expire|discharg|outcome|length_of_stay|(?:^|_)los(?:$|_)"
)
_MOST_STAYS, _FEWEST, _LEVELS = 2000, 10, 5
_TELLS_THE_OUTCOME, _TELLS_THE_DOSE = 0.95, 0.9
_LEAVE_OUT = "If it was not known at the decision, leave it out with --ignore."


def leaks(table: Trajectories) -> Iterator[Finding]:
    some = table.take(table.stays[np.arange(0, len(table.stays), -(-len(table.stays) // _MOST_STAYS))].rows)
    about_the_end, about_the_dose = _about_the_end(some.judged), _about_the_dose(some)
    for name in (*table.features, *table.acuities, *table.rows.columns.intersection(["saps2"])):
        if problem := about_the_end(name) or about_the_dose(name):
            yield Finding(name, (), problem)


def _about_the_end(table: Trajectories) -> Callable[[str], str]:
    stays, returns = table.stays, returns_to_go(table)
    outcomes = np.unique(returns[stays.first], return_counts=True)[1]
    can_tell = len(outcomes) > 1 and len(stays) - outcomes.max() >= _FEWEST
    length, position = np.repeat(stays.length, stays.length).astype(float), stays.positions.astype(float)
    lengths, positions, steps_left = _ranks(length), _ranks(position), _ranks(length - position)

    def problem(name: str) -> str:
        values = _ranks(raw := table.values([name])[:, 0])
        for told, how in ((raw, "it alone"), (np.isnan(raw) * 1.0, "whether it is filled in")):
            for rows, where in ((stays.rows, ""), (stays.ends, ", in a stay's last row")):
                if can_tell and _separation(told[rows], returns[rows]) >= _TELLS_THE_OUTCOME:
                    return f"{how} gives away the outcome{where}. {_LEAVE_OUT}"
        if (
            max(_agreement(values, steps_left), _agreement(values, lengths))
            >= _TELLS_THE_OUTCOME
            > _agreement(values, positions)
        ):
            return f"it gives away when the stay will end. {_LEAVE_OUT}"
        return f"its name suggests the outcome or the end of the stay. {_LEAVE_OUT}" if _OF_THE_END.search(name) else ""

    return problem


def _about_the_dose(table: Trajectories) -> Callable[[str], str]:
    given = list(table.values(table.treatments).T)
    if table.treatments == NUMBERED and _LEVELS < np.nanmax(given[0], initial=0) < _LEVELS**2:
        # Earlier pipelines number two doses of five levels each.
        given += np.divmod(given[0], _LEVELS)
    doses = [(_ranks(dose), _ranks(_before(dose, table.stays))) for dose in given]

    def problem(name: str) -> str:
        values = table.values([name])[:, 0]
        rise = values - _before(values, table.stays)
        for told, how in ((_ranks(values), "it"), (_ranks(rise), "its rise since the row before")):
            for dose, dose_before in doses:
                # A dose that is kept up agrees with the next one too, and that is no leak.
                if (now := _agreement(told, dose)) >= _TELLS_THE_DOSE and now >= _agreement(told, dose_before) + 0.01:
                    return f"{how} gives away the treatment in its own row. Move it one step later, or use --ignore."
        return ""

    return problem


def _before(values: Floats, stays: Windows) -> Floats:
    return np.where(stays.positions > 0, np.roll(values, 1), np.nan)


def _ranks(values: Floats) -> Floats:
    return np.asarray(pd.Series(values).rank(), dtype=float)


def _varies(ranks: Floats) -> bool:
    return bool(len(ranks) - np.unique(ranks, return_counts=True)[1].max() >= _FEWEST)


def _covariance(first: Floats, second: Floats) -> float:
    return float(((first - first.mean()) * (second - second.mean())).mean())


def _agreement(first: Floats, second: Floats) -> float:
    """The size of Spearman's correlation, from ranks. It is 0 if it is low, or rests on a few odd rows."""
    is_known = ~np.isnan(first + second)
    first, second = first[is_known], second[is_known]
    if len(first) < _FEWEST or not (spread := first.std() * second.std()):
        return 0
    size = float(abs(_covariance(first, second)) / spread)
    return size if size >= _TELLS_THE_DOSE and _varies(first) and _varies(second) else 0


def _separation(values: Floats, outcomes: Floats) -> float:
    """As `_agreement`, over the most that these outcomes' ties allow. With two outcomes, it is 2 x AUROC - 1."""
    is_known = ~np.isnan(values + outcomes)
    values, outcomes = values[is_known], outcomes[is_known]
    if len(values) < _FEWEST or not np.ptp(values) or not np.ptp(outcomes):
        return 0
    first, second = _ranks(values), _ranks(outcomes)
    size = float(abs(_covariance(first, second)) / second.var())
    return size if size >= _TELLS_THE_OUTCOME and _varies(first) and _varies(second) else 0
