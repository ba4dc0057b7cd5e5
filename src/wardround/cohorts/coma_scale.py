"""The Glasgow coma scale from its three parts, or as a total where a source has only that."""

import numpy as np

from wardround.arrays import Floats
from wardround.cohorts.series import Series
from wardround.cohorts.settings import IntubatedGcs
from wardround.cohorts.timeline import EVER, Timeline
from wardround.sources.records import HOUR, INTUBATED

_NORMAL = {"gcs_eye": 4.0, "gcs_motor": 6.0, "gcs_verbal": 5.0}
_CARRY_PARTS = 6 * HOUR


def coma_scale(timeline: Timeline, intubated_rule: IntubatedGcs) -> Series:
    """A total at each assessment. As in mimic-code, a part not charted is the previous one's, or normal."""
    charted = {part: timeline.known(part).per_moment(np.maximum) for part in _NORMAL}
    times = np.unique(np.concatenate([series.times for series in charted.values()]))
    now = {part: series.last(times, times + 1) for part, series in charted.items()}
    is_recent = np.diff(times, prepend=-np.inf) < _CARRY_PARTS
    before = {part: np.where(is_recent, np.roll(values, 1), np.nan) for part, values in now.items()}

    was_intubated = before["gcs_verbal"] == INTUBATED
    intubated = (now["gcs_verbal"] == INTUBATED) | (np.isnan(now["gcs_verbal"]) & was_intubated)
    just_extubated = was_intubated & ~intubated
    eye, motor, verbal = (
        _first_known(now[part], np.where(just_extubated, np.nan, before[part]), normal)
        for part, normal in _NORMAL.items()
    )
    total = eye + motor + verbal
    match intubated_rule:
        case "normal":
            instead = np.full(len(times), 15.0)
        case "lowest":
            instead = eye + motor + 1
        case "carry":
            last_spoken = Series(times[~intubated], total[~intubated]).last(times - EVER, times)
            instead = _first_known(last_spoken, eye + motor + _NORMAL["gcs_verbal"], np.nan)
    totals = timeline.known("gcs").per_moment(np.maximum)
    is_alone = ~np.isin(totals.times, times)
    every = np.append(times, totals.times[is_alone])
    order = np.argsort(every)
    return Series(every[order], np.append(np.where(intubated, instead, total), totals.values[is_alone])[order])


def _first_known(best: Floats, second: Floats, default: float) -> Floats:
    return np.where(np.isnan(best), np.nan_to_num(second, nan=default), best)
