"""Which of a table's columns are the state, and other ways of giving the step and the sex."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.clinical.variables import IS_FEMALE
from wardround.files.errors import WardroundError, listed, warn
from wardround.files.people import person_column
from wardround.files.tables import Table
from wardround.files.times import readings_in_hours
from wardround.trajectories.sepsis import DOSES

NEVER_STATE = {"stay_id", "step", "split", "time", *DOSES, "action", "died", "reward", "saps2", "end_reason"}
_AN_ID = re.compile(
    r"(?:.*[_.])?(?:id|mrn|csn)|.*(?:stay|patient|subject|person|visit|encounter|admission|hospital|ward|row)_?(?:id|no|nr|number|key)"
    r"|patient|subject|person|pid|uniquepid|index|level_0|rownum|__index_level_0__"
)
_FEWEST_TO_COUNT = 20
_NO_SEX = ("", "u", "unknown", "other", "o", "x", "?")


def state_columns(table: Table, treatments: Sequence[str], *, is_ours: bool) -> tuple[list[str], list[str], list[str]]:
    """The features, the acuity scores, and the numbers that only name a row, a stay or a place."""
    known = {*NEVER_STATE, *treatments, person_column(table), *(["site"] if is_ours or _is_text(table, "site") else [])}
    others = [name for name in table.cells.columns if name not in known and not name.startswith("measured_")]
    acuities = sorted(name for name in others if name.startswith("acuity_"))
    numbers = sorted(name for name in others if name not in acuities and table.is_numeric(name))
    if text := [name for name in others if name not in (*numbers, *acuities) and not is_ours]:
        warn(f"{table.name}: these columns hold no numbers, so they are not part of the state: {listed(text)}.")
    if ids := [name for name in numbers if _AN_ID.fullmatch(name) or _numbers_the_rows(table, name)]:
        warn(
            f"{table.name}: these columns are ids or row numbers, so they are not part of the state: {listed(ids)}. "
            "If one is a measurement, give it another name with --column."
        )
    return [name for name in numbers if name not in ids], acuities, ids


def _is_text(table: Table, column: str) -> bool:
    return column in table.cells and not table.is_numeric(column)


def _numbers_the_rows(table: Table, column: str) -> bool:
    """As an index that R or pandas saved does, even once rows have been removed or sorted."""
    values = table.parse(column)[0]
    if len(values) < _FEWEST_TO_COUNT or not (values == np.round(values)).all() or len(np.unique(values)) < len(values):
        return False
    return bool((np.diff(values) > 0).all() or np.ptp(values) < 2 * len(values))


def with_sex_as_a_number(table: Table) -> Table:
    """Sex or gender in words becomes `female`."""
    for name in table.cells.columns.intersection(["female"] if "female" in table.cells else ["sex", "gender"]):
        if not pd.api.types.is_numeric_dtype(table.cells[name]):
            words = table.text(name).str.lower()
            if words.isin(IS_FEMALE).any() and words.isin([*IS_FEMALE, *_NO_SEX]).all():
                return Table(
                    table.name, table.cells.drop(columns=name).assign(female=words.map(IS_FEMALE).astype(float))
                )
    return table


def with_steps_from_times(table: Table) -> Table:
    stays = table.identifiers("stay_id").to_numpy()
    readings = [table.numbers("time")] if table.is_numeric("time") else readings_in_hours(table, "time")
    if not readings or np.isnan(readings[0]).any():
        raise WardroundError(
            f"{table.name} has no column step, and its column time is not all dates of one form, or all numbers. "
            "Write each like 2024-03-31 08:00, or add step."
        )
    steps = [pd.Series(each).groupby(stays).rank(method="dense").to_numpy() - 1 for each in readings]
    if not np.array_equal(steps[0], steps[-1]):
        raise WardroundError(
            f"{table.name}, column 'time': the order of the rows depends on whether the day or the month comes first. "
            "Write each like 2024-03-31 08:00, or add step."
        )
    table.refuse(
        pd.DataFrame({"stay": stays, "step": steps[0]}).duplicated().to_numpy(), "time", "comes twice in its stay."
    )
    jumps = min((_jumps(each, stays) for each in readings), key=np.sum)
    if uneven := (np.abs(jumps / np.median(jumps) - 1) > 0.5).sum() if len(jumps) else 0:
        warn(f"{table.name}: {uneven:,} rows do not follow the one before by the usual time, but count as one step on.")
    return Table(table.name, table.cells.assign(step=steps[0]))


def step_hours(table: Table) -> float | None:
    """The usual time between a stay's rows, where the table has dates."""
    if "time" not in table.cells or table.is_numeric("time"):
        return None
    stays = table.text("stay_id").to_numpy()
    jumps = [each for hours in readings_in_hours(table, "time") if len(each := _jumps(hours, stays))]
    return min((round(float(np.median(each)), 2) for each in jumps), default=0) or None


def _jumps(times: Floats, stays: np.ndarray) -> Floats:
    rows = pd.DataFrame({"stay": stays, "time": times}).sort_values("time")
    return np.asarray(rows.groupby("stay")["time"].diff().dropna(), dtype=float)
