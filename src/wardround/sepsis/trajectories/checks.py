"""What a readable trajectory table may still have wrong: gaps, one outcome, other units, or the future."""

import re
from collections.abc import Iterator

import numpy as np

from wardround.arrays import Flags, Floats
from wardround.clinical.variables import NORMAL, STATE
from wardround.files.findings import Finding
from wardround.learning.batching import Windows
from wardround.sepsis.trajectories.returns import returns_to_go
from wardround.sepsis.trajectories.table import DOSES, Trajectories
from wardround.sepsis.trajectories.treatments import LEVELS, Doses

_RANGES = {name: (each.low, each.high, each.unit) for name, each in STATE.items()} | {
    "age": (0, 125, "years"),
    "fluid_ml": (0, 30_000, "mL"),
    "vasopressor": (0, 10, "mcg/kg/min"),
}
_USUAL_DOSES = {"fluid_ml": (10, 10_000), "vasopressor": (0.002, 2)}
_FAR_FROM_NORMAL = 5
_OF_THE_END = re.compile(
    r"mort(?:a|$|_)|death|died|dead|surviv|expire|discharg|outcome|length_of_stay|(?:^|_)los(?:$|_)"
)
_MOST_STAYS, _FEWEST = 2000, 10
_TELLS_THE_OUTCOME, _TELLS_THE_DOSE = 0.95, 0.9
_LEAVE_OUT = "If it was not known at the decision, leave it out with --ignore."


def findings(table: Trajectories, *, needs_outcomes: bool = True) -> Iterator[Finding]:
    yield from _gaps(table)
    returns = returns_to_go(table)[table.stays.first]
    if len(returns) > 1 and np.ptp(returns) == 0:
        problem = "every stay has the same outcome, so no treatment can look better. Add stays with another."
        yield Finding("died" if "died" in table.rows else "reward", (), problem, stops=needs_outcomes)
    yield from _units(table)
    some = table.take(table.stays[np.arange(0, len(table.stays), -(-len(table.stays) // _MOST_STAYS))].rows)
    for name in (*table.features, *table.acuities):
        if problem := _about_the_end(some, name) or _about_the_dose(some, name):
            yield Finding(name, (), problem)


def _gaps(table: Trajectories) -> Iterator[Finding]:
    jumps = table.rows.groupby("stay_id", sort=False)["step"].diff().round(6)
    if jumps.notna().any() and (is_gap := jumps > 1.5 * jumps.mode().iloc[0]).any():
        problem = "steps are missing before it. Rows are taken as evenly spaced, so add those steps if you have them."
        yield Finding("step", table.numbered(is_gap.to_numpy()), problem)


def _units(table: Trajectories) -> Iterator[Finding]:
    for name in table.rows.columns.intersection(list(_RANGES)):
        values, (low, high, unit) = table.values([name])[:, 0], _RANGES[name]
        is_outside, given = (values < low) | (values > high), values[values > 0]
        normal = NORMAL.get(name, (0, np.inf))
        least, most = _USUAL_DOSES.get(name, (normal[0] / _FAR_FROM_NORMAL, normal[1] * _FAR_FROM_NORMAL))
        if is_outside.any():
            problem = f"{values[is_outside][0]:g} is outside {low:g} to {high:g} {unit}".strip()
            yield Finding(name, table.numbered(is_outside), f"{problem}. Is it in another unit, or a slip?")
        elif len(given) >= _FEWEST and not least <= np.median(given) <= most:
            yield Finding(name, (), f"its median of {np.median(given):g} is unlikely in {unit}. Is it in another unit?")


def _about_the_end(table: Trajectories, name: str) -> str:
    values, returns, stays = table.values([name])[:, 0], returns_to_go(table), table.stays
    outcomes = np.unique(returns[stays.first], return_counts=True)[1]
    if len(outcomes) > 1 and len(stays) - outcomes.max() >= _FEWEST:
        for told, how in ((values, "it alone"), (np.isnan(values) * 1.0, "whether it is filled in")):
            for rows, where in ((stays.rows, ""), (stays.ends, ", in a stay's last row")):
                if _separation(told[rows], returns[rows]) >= _TELLS_THE_OUTCOME:
                    return f"{how} gives away the outcome{where}. {_LEAVE_OUT}"
    lengths = np.repeat(stays.length, stays.length).astype(float)
    positions = stays.positions.astype(float)
    steps_left = _agreement(values, lengths - positions)
    if max(steps_left, _agreement(values, lengths)) >= _TELLS_THE_OUTCOME > _agreement(values, positions):
        return f"it gives away when the stay will end. {_LEAVE_OUT}"
    return f"its name suggests the outcome or the end of the stay. {_LEAVE_OUT}" if _OF_THE_END.search(name) else ""


def _about_the_dose(table: Trajectories, name: str) -> str:
    values = table.values([name])[:, 0]
    if "action" in table.rows:
        action = table.values(["action"])[:, 0]
        doses = [action, *(np.divmod(action, LEVELS) if LEVELS < np.nanmax(action, initial=0) < Doses.count else ())]
    else:
        doses = list(table.values(DOSES).T)
    for told, how in ((values, "it"), (values - _before(values, table.stays), "its rise since the row before")):
        for dose in doses:
            agreement = _agreement(told, dose)
            # A dose that is kept up agrees with the next one too, and that is no leak.
            if agreement >= _TELLS_THE_DOSE and agreement >= _agreement(told, _before(dose, table.stays)) + 0.01:
                return f"{how} gives away the treatment in its own row. Move it one step later, or use --ignore."
    return ""


def _before(values: Floats, stays: Windows) -> Floats:
    return np.where(stays.positions > 0, np.roll(values, 1), np.nan)


def _known_ranks(first: Floats, second: Floats) -> Floats | None:
    is_known: Flags = ~np.isnan(first + second)
    ranks = []
    for values in (first[is_known], second[is_known]):
        _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
        if len(values) - ties.max(initial=0) < _FEWEST:
            return None
        ranks.append((ties.cumsum() - ties / 2)[places])
    return np.array(ranks)


def _agreement(first: Floats, second: Floats) -> float:
    """The size of the rank correlation."""
    return 0 if (ranks := _known_ranks(first, second)) is None else abs(np.asarray(np.corrcoef(ranks))[0, 1])


def _separation(values: Floats, outcomes: Floats) -> float:
    """As `_agreement`, over the most that these outcomes' ties allow. With two outcomes, it is 2 x AUROC - 1."""
    if (ranks := _known_ranks(values, outcomes)) is None:
        return 0
    return float(abs(np.cov(ranks)[0, 1]) / ranks[1].var(ddof=1))
