"""What a readable trajectory table may still have wrong: gaps, one outcome, other units, slips, or the future."""

from collections.abc import Iterator

import numpy as np

from wardround.clinical.variables import NORMAL, STATE
from wardround.files.findings import Finding
from wardround.trajectories.leaks import leaks
from wardround.trajectories.returns import decisions, returns_to_go
from wardround.trajectories.scaling import is_outlier
from wardround.trajectories.table import Trajectories

_RANGES = {name: (each.low, each.high, each.unit) for name, each in STATE.items()} | {
    "age": (0, 125, "years"),
    "fluid_ml": (0, 30_000, "mL"),
    "vasopressor": (0, 10, "mcg/kg/min"),
}
_USUAL_DOSES = {"fluid_ml": (10, 10_000), "vasopressor": (0.002, 2)}
_MISTAKEN_UNITS = {"fluid_ml": "litres", "vasopressor": "mcg/min, or mL/h"}
_FAR_FROM_NORMAL, _SHORTENED = 5, 0.75
_FEWEST = 10


def findings(table: Trajectories, *, needs_outcomes: bool = True) -> Iterator[Finding]:
    yield from _gaps(table)
    for name in table.rows.columns.intersection(["died", "reward"]):
        returns = returns_to_go(table.judged if name == "died" else table)[table.stays.first]
        if len(returns) > 1 and np.ptp(returns) == 0:
            problem = "every stay has the same outcome, so no treatment can look better. Add stays with another."
            yield Finding(name, (), problem, stops=needs_outcomes)
    yield from (odd := list(unit_findings(table)))
    yield from _outliers(table, {each.column for each in odd})
    yield from _last_steps(table)
    yield from leaks(table)


def _outliers(table: Trajectories, named: set[str]) -> Iterator[Finding]:
    for name in (*table.features, *table.acuities):
        values = table.values([name])[:, 0]
        if name not in named and (is_far := is_outlier(values)).any():
            problem = "a value is far beyond the rest, and is read as an extreme value. Is it a slip?"
            yield Finding(name, table.numbered(is_far), problem, example=values[is_far][0])
    if "reward" in table.rows:
        # A large reward at each stay's end is usual, so whole stays are compared.
        returns = np.repeat(returns_to_go(table)[table.stays.first], table.stays.length)
        is_far = np.repeat(is_outlier(returns[table.stays.first]), table.stays.length)
        if is_far.any():
            problem = "a return is far beyond the rest, and outweighs them. Is it a slip?"
            yield Finding("reward", table.numbered(is_far), problem, example=returns[is_far][0])


def _last_steps(table: Trajectories) -> Iterator[Finding]:
    """A last step that the stay's end cut short holds about half the fluid of the one before."""
    if "fluid_ml" not in table.rows or table.cohort:
        return
    stays, fluid = decisions(table), table.values(["fluid_ml"])[:, 0]
    last = stays.rows[stays.ends[stays.length > 2]]
    if len(last) < _FEWEST:
        return
    fall = fluid[last - 1] * _SHORTENED - fluid[last]
    if fall.mean() > 2 * fall.std() / np.sqrt(len(last)):
        problem = (
            f"a stay's last dose averages {fluid[last].mean():,.0f} mL, and the one before "
            f"{fluid[last - 1].mean():,.0f}. "
            "If death or discharge cut that step short, its dose gives away the stay's end, and can make a useless "
            "treatment look better. Leave the treatment of such a step empty."
        )
        yield Finding("fluid_ml", (), problem)


def _gaps(table: Trajectories) -> Iterator[Finding]:
    jumps = table.rows.groupby("stay_id", sort=False)["step"].diff().round(6)
    if jumps.notna().any() and (is_gap := jumps > 1.5 * jumps.mode().iloc[0]).any():
        problem = "steps are missing before it. Rows are taken as evenly spaced, so add those steps if you have them."
        yield Finding("step", table.numbered(is_gap.to_numpy()), problem)


def unit_findings(table: Trajectories) -> Iterator[Finding]:
    if table.cohort:
        return
    for name in table.rows.columns.intersection(list(_RANGES)):
        values, (low, high, unit) = table.values([name])[:, 0], _RANGES[name]
        is_outside, given = (values < low) | (values > high), values[values > 0]
        normal = NORMAL.get(name, (0, np.inf))
        least, most = _USUAL_DOSES.get(name, (normal[0] / _FAR_FROM_NORMAL, normal[1] * _FAR_FROM_NORMAL))
        other = _MISTAKEN_UNITS.get(name, "another unit")
        if is_outside.any():
            problem = f"a value is outside {low:g} to {high:g} {unit}".strip()
            yield Finding(
                name,
                table.numbered(is_outside),
                f"{problem}. Is it in {other}, or a slip?",
                example=values[is_outside][0],
            )
        elif len(given) >= (1 if name in _USUAL_DOSES else _FEWEST) and not least <= np.median(given) <= most:
            yield Finding(name, (), f"its median of {np.median(given):g} is unlikely in {unit}. Is it in {other}?")
