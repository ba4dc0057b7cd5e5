"""Columns that give away the outcome, the stay's end, or their own row's treatment."""

import re
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
import pandas as pd

from wardround.arrays import Floats, Indices
from wardround.files.findings import Finding
from wardround.learning.batching import Windows
from wardround.sepsis.trajectories.returns import returns_to_go
from wardround.sepsis.trajectories.table import DOSES, Trajectories
from wardround.sepsis.trajectories.treatments import LEVELS, Doses

_OF_THE_END = re.compile(
    r"mort(?:a|$|_)|death|died|dead|surviv|expire|discharg|outcome|length_of_stay|(?:^|_)los(?:$|_)"
)
_MOST_STAYS, _FEWEST = 2000, 10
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
    outcomes, ends = np.unique(returns[stays.first], return_counts=True)[1], _Ranks(returns)
    can_tell = len(outcomes) > 1 and len(stays) - outcomes.max() >= _FEWEST
    length, position = np.repeat(stays.length, stays.length).astype(float), stays.positions.astype(float)
    lengths, positions, steps_left = _Ranks(length), _Ranks(position), _Ranks(length - position)

    def problem(name: str) -> str:
        values = _Ranks(raw := table.values([name])[:, 0])
        for told, how in ((values, "it alone"), (_Ranks(np.isnan(raw) * 1.0), "whether it is filled in")):
            for rows, where in ((stays.rows, ""), (stays.ends, ", in a stay's last row")):
                if can_tell and told.separation(ends, rows) >= _TELLS_THE_OUTCOME:
                    return f"{how} gives away the outcome{where}. {_LEAVE_OUT}"
        if (
            max(values.agreement(steps_left), values.agreement(lengths))
            >= _TELLS_THE_OUTCOME
            > values.agreement(positions)
        ):
            return f"it gives away when the stay will end. {_LEAVE_OUT}"
        return f"its name suggests the outcome or the end of the stay. {_LEAVE_OUT}" if _OF_THE_END.search(name) else ""

    return problem


def _about_the_dose(table: Trajectories) -> Callable[[str], str]:
    if "action" in table.rows:
        action = table.values(["action"])[:, 0]
        given = [action, *(np.divmod(action, LEVELS) if LEVELS < np.nanmax(action, initial=0) < Doses.count else ())]
    else:
        given = list(table.values(DOSES).T)
    doses = [(_Ranks(dose), _Ranks(_before(dose, table.stays))) for dose in given]

    def problem(name: str) -> str:
        values = table.values([name])[:, 0]
        rise = values - _before(values, table.stays)
        for told, how in ((_Ranks(values), "it"), (_Ranks(rise), "its rise since the row before")):
            for dose, dose_before in doses:
                # A dose that is kept up agrees with the next one too, and that is no leak.
                if (now := told.agreement(dose)) >= _TELLS_THE_DOSE and now >= told.agreement(dose_before) + 0.01:
                    return f"{how} gives away the treatment in its own row. Move it one step later, or use --ignore."
        return ""

    return problem


def _before(values: Floats, stays: Windows) -> Floats:
    return np.where(stays.positions > 0, np.roll(values, 1), np.nan)


class _Ranks:
    """A column, sorted once, to be compared with others over the rows where both are known."""

    def __init__(self, values: Floats) -> None:
        self._places = pd.factorize(values, sort=True)[0]

    def agreement(self, other: Self) -> float:
        """The size of the rank correlation."""
        return 0 if (ranks := self._beside(other, slice(None))) is None else abs(np.asarray(np.corrcoef(ranks))[0, 1])

    def separation(self, outcomes: Self, rows: Indices) -> float:
        """As `agreement`, over the most that these outcomes' ties allow. With two outcomes, it is 2 x AUROC - 1."""
        if (ranks := self._beside(outcomes, rows)) is None:
            return 0
        return float(abs(np.cov(ranks)[0, 1]) / ranks[1].var(ddof=1))

    def _beside(self, other: Self, rows: Indices | slice) -> Floats | None:
        first, second = self._places[rows], other._places[rows]
        is_known, ranks = (first >= 0) & (second >= 0), []
        for places in (first[is_known], second[is_known]):
            if len(places) - (ties := np.bincount(places)).max(initial=0) < _FEWEST:
                return None
            ranks.append((ties.cumsum() - ties / 2)[places])
        return np.array(ranks)
