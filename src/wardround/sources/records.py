"""The record tables that every source gives, in clinical units. Times are seconds since 1970."""

from dataclasses import dataclass

import pandas as pd

MINUTE, HOUR, DAY = 60, 3600, 86400

# Values of the `breathing` signal.
SUPPORT = {"none": 0, "mask": 1, "invasive": 2}
# The value of the `gcs_verbal` signal when a tube prevents speech.
INTUBATED = 0


@dataclass(frozen=True)
class Records:
    """Everything about some patients' ICU stays. Every table has `stay_id`."""

    stays: pd.DataFrame
    """patient_id, entered, left, age, female, readmission, died_in_hospital, and death_time, which is
    only a date for a death after discharge. has_contradiction marks times that cannot all be true."""

    measurements: pd.DataFrame
    """signal, time (taken), known (reported), value, plausible, same_admission. A signal is a measured
    state variable, or gcs_eye, gcs_motor, gcs_verbal, breathing, pao2_fio2, urine or urine_before_icu."""

    fluids: pd.DataFrame
    """start, stop, ml (saline-equivalent), bedside (false for theatre and the like), and charted_after, where the
    amount became known only at its stop. A bolus has no length."""

    vasoactives: pd.DataFrame
    """drug, start, stop, rate (mcg/kg/min, or units/min for vasopressin)."""

    antibiotics: pd.DataFrame
    """time, date_only: orders that start during the stay."""

    cultures: pd.DataFrame
    """time, date_only: specimens taken around the stay, positive or not."""
