"""The record tables that every source gives, in clinical units. Times are seconds since 1970."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from wardround.clinical.variables import STATE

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

    @classmethod
    def of(cls, stays: pd.DataFrame, **tables: pd.DataFrame) -> Self:
        """From tables that may have dates for times, and may lack the columns in `_DEFAULTS`, or be absent."""
        stays = _completed(stays, "stays")
        events = {
            name: _completed(tables.get(name, pd.DataFrame(columns=["stay_id", *columns])), name)
            for name, columns in _REQUIRED.items()
        }
        rows = events["measurements"]
        low, high = (
            rows["signal"].map({name: getattr(each, end) for name, each in STATE.items()}) for end in ("low", "high")
        )
        is_plausible = (
            rows["value"].notna() & ~(rows["value"] < low.astype(float)) & ~(rows["value"] > high.astype(float))
        )
        events["measurements"] = rows.assign(known=rows.get("known", rows["time"]), plausible=is_plausible)
        return cls(stays, **events)


_REQUIRED = {
    "measurements": ("signal", "time", "value"),
    "fluids": ("start", "stop", "ml"),
    "vasoactives": ("drug", "start", "stop", "rate"),
    "antibiotics": ("time",),
    "cultures": ("time",),
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "stays": {"female": np.nan, "readmission": np.nan, "death_time": np.nan, "has_contradiction": False},
    "measurements": {"same_admission": True},
    "fluids": {"bedside": True, "charted_after": False},
    "antibiotics": {"date_only": False},
    "cultures": {"date_only": False},
}


def _completed(table: pd.DataFrame, name: str) -> pd.DataFrame:
    seconds = {
        column: (table[column] - pd.Timestamp(0)).dt.total_seconds() for column in table.select_dtypes("datetime")
    }
    absent = {column: value for column, value in _DEFAULTS.get(name, {}).items() if column not in table}
    return table.assign(**absent, **{str(column): each for column, each in seconds.items()})
