"""The record tables that every source gives, in clinical units. Times are seconds since 1970."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from wardround.arrays import Flags, Floats
from wardround.clinical.optional import LABORATORY
from wardround.clinical.variables import STATE

MINUTE, HOUR, DAY = 60, 3600, 86400

# Values of the `breathing` signal.
SUPPORT = {"none": 0, "mask": 1, "invasive": 2}
# The value of the `gcs_verbal` signal when a tube prevents speech.
INTUBATED = 0


@dataclass(frozen=True)
class Wanted:
    """What a protocol needs beyond the usual records."""

    concepts: tuple[str, ...] = ()
    items: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The source's own ids, by the signal that they become."""
    drugs: Mapping[str, str] = field(default_factory=dict)
    """Part of a drug's name, by the treatment that its orders become."""
    diagnoses: bool = False


@dataclass(frozen=True)
class Records:
    """Everything about some patients' ICU stays. Every table has `stay_id`."""

    stays: pd.DataFrame
    """patient_id, entered, left, age, female, readmission, died_in_hospital, and death_time, which is
    only a date for a death after discharge. has_contradiction marks times that cannot all be true. Optionally: site;
    excluded, a reader's own reason to leave it out; and doses_known_until, when a vasopressor of unknown dose began."""

    measurements: pd.DataFrame
    """signal, time (taken), known (reported), value, plausible, same_admission. A signal is a measured
    state variable, or gcs_eye, gcs_motor, gcs_verbal, breathing, code_status, pao2_fio2, urine or urine_before_icu; or
    one that is `Wanted`."""

    fluids: pd.DataFrame
    """start, stop, ml (saline-equivalent), bedside (false for theatre and the like), and charted_after, where the
    amount became known only at its stop. A bolus has no length."""

    vasoactives: pd.DataFrame
    """drug, start, stop, rate (mcg/kg/min, or units/min for vasopressin)."""

    antibiotics: pd.DataFrame
    """time, date_only: orders that start during the stay."""

    cultures: pd.DataFrame
    """time, date_only: specimens taken around the stay, positive or not."""

    orders: pd.DataFrame = field(default_factory=lambda: _no_rows("orders"))
    """treatment, start, stop: when each intravenous drug that is `Wanted` was on order."""

    diagnoses: pd.DataFrame = field(default_factory=lambda: _no_rows("diagnoses"))
    """icd_version, icd_code: of admissions that had ended before this one began, if they are `Wanted`."""

    @classmethod
    def of(cls, stays: pd.DataFrame, **tables: pd.DataFrame) -> Self:
        """From tables that may have dates for times, and may lack the columns in `_DEFAULTS`, or be absent."""
        stays = _completed(stays, "stays")
        events = {name: _completed(tables.get(name, _no_rows(name)), name) for name in _REQUIRED}
        rows = events["measurements"]
        plausible = rows.get("plausible", is_plausible(rows["signal"], rows["value"].to_numpy(dtype=float)))
        events["measurements"] = rows.assign(known=rows.get("known", rows["time"]), plausible=plausible)
        return cls(stays, **events)


_LIMITS = {name: (each.low, each.high) for name, each in (STATE | LABORATORY).items()} | {
    "gcs_eye": (1, 4),
    "gcs_motor": (1, 6),
    "gcs_verbal": (INTUBATED, 5),
    # Bladder irrigant is negative.
    "urine": (-50_000, 4999),
}


def is_plausible(signals: "pd.Series[str]", values: Floats) -> Flags:
    place, names = pd.factorize(signals)
    low, high = np.array([_LIMITS.get(name, (-np.inf, np.inf)) for name in names], dtype=float).reshape(-1, 2)[place].T
    return np.asarray((low <= values) & (values <= high))


_REQUIRED = {
    "measurements": ("signal", "time", "value"),
    "fluids": ("start", "stop", "ml"),
    "vasoactives": ("drug", "start", "stop", "rate"),
    "antibiotics": ("time",),
    "cultures": ("time",),
    "orders": ("treatment", "start", "stop"),
    "diagnoses": ("icd_version", "icd_code"),
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "stays": {"female": np.nan, "readmission": np.nan, "death_time": np.nan, "has_contradiction": False},
    "measurements": {"same_admission": True},
    "fluids": {"bedside": True, "charted_after": False},
    "antibiotics": {"date_only": False},
    "cultures": {"date_only": False},
}


def _no_rows(name: str) -> pd.DataFrame:
    return pd.DataFrame(columns=["stay_id", *_REQUIRED[name]])


def _completed(table: pd.DataFrame, name: str) -> pd.DataFrame:
    seconds = {
        column: (table[column] - pd.Timestamp(0)).dt.total_seconds() for column in table.select_dtypes("datetime")
    }
    absent = {column: value for column, value in _DEFAULTS.get(name, {}).items() if column not in table}
    return table.assign(**absent, **{str(column): each for column, each in seconds.items()})
