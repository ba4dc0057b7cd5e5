"""The variables and treatments that a protocol adds to a cohort."""

import numpy as np

from wardround.arrays import Floats
from wardround.clinical.optional import COMORBIDITIES, LABORATORY, LIMITS_OF_CARE, Diagnosis
from wardround.cohorts.protocol.protocol import Protocol
from wardround.cohorts.series import overlap
from wardround.cohorts.timeline import EVER, Timeline, floats
from wardround.sources.records import DIAGNOSES, HOUR

_USUAL_HOLD_HOURS = 24


def optional_states(timeline: Timeline, moments: Floats, step_hours: float, protocol: Protocol) -> dict[str, Floats]:
    since, states = moments - round(step_hours * HOUR), {}
    for name, variable in protocol.variables.items():
        concept = variable.concept or ""
        if concept in LIMITS_OF_CARE:
            status = timeline.known("code_status").last(moments - EVER, moments)
            states[name] = (status >= LIMITS_OF_CARE[concept]).astype(float)
        elif concept in LABORATORY or variable.items:
            series = timeline.known(concept or name).mean_per_moment()
            usual = LABORATORY[concept].hold_hours if concept else _USUAL_HOLD_HOURS
            hours = usual if variable.hold_hours is None else variable.hold_hours
            mean, held = series.mean(since, moments), series.last(since - (hours or 0) * HOUR, since)
            states[name] = np.where(np.isnan(mean), held, mean).round(4)
        else:
            diagnosis = COMORBIDITIES.get(concept, Diagnosis(variable.icd9, variable.icd10))
            states[name] = _had(timeline, diagnosis)[timeline.stay_at(moments)]
    for name in protocol.drugs:
        states[f"on_{name}"] = ordered(timeline, name, moments - 1, moments)
    return states


def ordered(timeline: Timeline, treatment: str, start: Floats, end: Floats) -> Floats:
    """1 if it was on order at any time in the window, and NaN if it may have been."""
    rows = timeline.orders[timeline.orders["treatment"] == treatment]
    surely, perhaps = (
        overlap(floats(part["start"]), floats(part["stop"]), start, end) for part in (rows.dropna(subset="rate"), rows)
    )
    return np.where(perhaps & ~surely, np.nan, surely)


def _had(timeline: Timeline, diagnosis: Diagnosis) -> Floats:
    if DIAGNOSES in timeline.unrecorded:
        return np.full(len(timeline.stays), np.nan)
    rows, matches = timeline.diagnoses, np.zeros(len(timeline.diagnoses), bool)
    for version, starts in zip((9, 10), diagnosis, strict=True):
        plain = tuple(each.replace(".", "").upper() for each in starts)
        matches |= (rows["icd_version"] == version).to_numpy() & np.array(
            [code.startswith(plain) for code in rows["icd_code"]], bool
        )
    return np.asarray(timeline.stays["stay_id"].isin(rows["stay_id"][matches]), dtype=float)
