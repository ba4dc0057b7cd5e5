"""From long tables, whose rows have concepts and times in seconds, to records in our units."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from wardround.arrays import Flags, Floats
from wardround.clinical.equivalents import HIGHEST_NOREPINEPHRINE, NOREPINEPHRINE_PER_RATE
from wardround.clinical.units import CONVERSIONS, Conversion, DoseUnit, dose_unit, unit_key
from wardround.sources.long.concepts import ANTIBIOTIC, CULTURE, FLUIDS, IGNORED, OUTSIDE_ICU, STATUSES, VASOACTIVES
from wardround.sources.reader import DISPOSITION_COLUMNS
from wardround.sources.records import HOUR, MINUTE, Records, Wanted, is_plausible

KEPT, UNMAPPED, UNKNOWN_UNIT = "kept", "name not mapped", "unknown unit"
COLUMNS = {
    "measurements": {"stay_id": 0, "time": 0.0, "name": "", "concept": "", "value": 0.0, "unit": ""},
    "infusions": {"stay_id": 0, "start": 0.0, "stop": 0.0, "name": "", "concept": "", "value": 0.0, "unit": ""},
    "events": {"stay_id": 0, "time": 0.0, "name": "", "concept": ""},
}
"""With a value of each one's type."""
_USUAL_KG, _MOST_ML, _FIO2_LASTS = 80, 30_000, 4 * HOUR
_NO_CONVERSION, _NO_DOSE = Conversion(np.nan), DoseUnit("", np.nan, False, np.nan)


def to_records(stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame], wanted: Wanted) -> tuple[Records, pd.DataFrame]:
    """The records, and what became of the rows."""
    rows = {
        name: tables[name].reset_index(drop=True) if name in tables else pd.DataFrame([columns])[:0]
        for name, columns in COLUMNS.items()
    }
    measured, infused, events = _measurements(rows["measurements"]), rows["infusions"], rows["events"]
    infused = _infusions(infused, measured, wanted)
    events = events.assign(
        disposition=_dispositions(events, "time", {}), unit="", date_only=events.get("date_only", False)
    )
    counts = [
        each.groupby(["name", "unit", "disposition"], observed=True).size().reset_index(name="rows").assign(source=name)
        for name, each in zip(COLUMNS, (measured, infused, events), strict=True)
    ]
    dispositions = (
        pd.concat(counts).rename(columns={"name": "label", "disposition": "fate"}).reindex(columns=DISPOSITION_COLUMNS)
    )

    events, drips = events[events["disposition"] == KEPT], infused[infused["concept"].isin(VASOACTIVES)]
    kept, statuses = infused[infused["disposition"].str.startswith(KEPT)], events[events["concept"].isin(STATUSES)]
    fluids, running = (
        kept[kept["concept"].isin(FLUIDS)],
        drips[drips["disposition"].str.startswith(KEPT) & (drips["rate"] > 0)],
    )
    is_unknown = (
        drips["disposition"].isin([UNKNOWN_UNIT, "no time"])
        & (drips["concept"] != "dobutamine")
        & (drips["value"] != 0)
    )
    signals = measured[measured["disposition"].isin([KEPT, "implausible value"])].rename(columns={"concept": "signal"})
    set_to = pd.DataFrame([STATUSES[each] for each in statuses["concept"]], statuses.index, ["signal", "value"])
    parts = [
        signals,
        _oxygenation(signals),
        statuses.assign(known=statuses["time"], plausible=True, same_admission=True).join(set_to),
    ]
    columns = ["stay_id", "signal", "time", "known", "value", "plausible", "same_admission"]
    records = Records.of(
        stays.assign(doses_known_until=stays["stay_id"].map(drips[is_unknown].groupby("stay_id")["start"].min())),
        measurements=pd.concat([each[columns] for each in parts if len(each)] or [signals[columns]], ignore_index=True),
        fluids=fluids[["stay_id", "start", "stop", "ml", "charted_after"]].assign(
            bedside=fluids["concept"] != OUTSIDE_ICU
        ),
        vasoactives=running[["stay_id", "drug", "start", "stop", "rate"]],
        antibiotics=events[events["concept"] == ANTIBIOTIC],
        cultures=events[events["concept"] == CULTURE],
        orders=kept[kept["concept"].isin(wanted.drugs)].rename(columns={"concept": "treatment"}),
    )
    return records, dispositions


def _dispositions(rows: pd.DataFrame, time: str, faults: Mapping[str, "Flags | pd.Series[bool]"]) -> "pd.Series[str]":
    """The first that applies."""
    every = {
        UNMAPPED: rows["concept"] == "",
        "ignored": rows["concept"] == IGNORED,
        "no time": rows[time].isna(),
        "repeats another row": rows["row"].duplicated() & rows["row"].notna()
        if "row" in rows
        else np.zeros(len(rows), bool),
        **faults,
    }
    codes = np.select([np.asarray(each, dtype=bool) for each in every.values()], np.arange(len(every)), len(every))
    return pd.Series(pd.Index([*every, KEPT]).take(codes), rows.index, dtype="str")


def _measurements(rows: pd.DataFrame) -> pd.DataFrame:
    groups = rows.groupby(["concept", "unit"], observed=True)
    found = [CONVERSIONS.get(concept, {}).get(unit_key(unit), _NO_CONVERSION) for concept, unit in groups.size().index]
    factor, offset, is_rounded = np.array(found, dtype=float).reshape(-1, 3)[groups.ngroup()].T
    value = rows["value"].to_numpy(dtype=float) * factor + offset
    value = np.where(is_rounded > 0, _three_digits(value), np.where(factor == 1, value, value.round(6)))
    plausible = is_plausible(rows["concept"], value)
    if "plausible" in rows:
        plausible = np.where(rows["plausible"].isna(), plausible, rows["plausible"] == 1)
    faults = {
        "no usable value": ~np.isfinite(rows["value"]),
        UNKNOWN_UNIT: np.isnan(factor),
        "implausible value": ~plausible,
    }
    return rows.assign(
        value=value,
        known=np.fmax(rows["time"], rows.get("known", np.nan)),
        plausible=plausible,
        same_admission=rows.get("same_admission", 1) != 0,
        disposition=_dispositions(rows, "time", faults),
    )


def _three_digits(values: Floats) -> Floats:
    with np.errstate(all="ignore"):
        scale = 10 ** (2 - np.floor(np.log10(np.abs(values))))
        return np.where(values == 0, 0, (np.round(values * scale) / scale).round(9))


def _oxygenation(signals: pd.DataFrame) -> pd.DataFrame:
    """Unless the source has it: each PaO2 over the latest FiO2."""
    gases, oxygen = (
        signals[(signals["signal"] == name) & signals["plausible"]].sort_values(["time", "value"])
        for name in ("pao2", "fio2")
    )
    if (signals["signal"] == "pao2_fio2").any() or gases.empty or oxygen.empty:
        return signals[:0]
    # An FiO2 that was reported after the gas would change, in hindsight, which one is the latest.
    oxygen = oxygen[["stay_id", "time", "value"]][oxygen["known"] == oxygen["time"]]
    pairs = pd.merge_asof(gases, oxygen, on="time", by="stay_id", tolerance=_FIO2_LASTS, suffixes=("", "_fio2"))
    return pairs.assign(signal="pao2_fio2", value=(pairs["value"] / pairs["value_fio2"]).round(6)).dropna(
        subset="value"
    )


def _infusions(rows: pd.DataFrame, measured: pd.DataFrame, wanted: Wanted) -> pd.DataFrame:
    """With `ml` for fluids, and `drug` and `rate` for vasoactives."""
    place, spelled = pd.factorize(rows["unit"])
    units = pd.DataFrame([dose_unit(each) or _NO_DOSE for each in spelled], columns=DoseUnit._fields).iloc[place]
    size, minutes, is_per_kg = (units[name].to_numpy(dtype=float) for name in ("size", "minutes", "is_per_kg"))
    concept, kg, kind = rows["concept"], _weights(rows, measured), units["kind"].to_numpy(dtype=str)
    is_fluid, is_drip = concept.isin(FLUIDS).to_numpy(), concept.isin(VASOACTIVES).to_numpy()
    stop = rows["stop"].fillna(rows["start"].where(np.isnan(minutes) & ~is_drip))
    lasts, weight = (stop - rows["start"]).to_numpy(dtype=float) / MINUTE, np.nan_to_num(kg, nan=_USUAL_KG)
    value = rows["value"].to_numpy(dtype=float) * size

    ml = value * np.where(is_per_kg, weight, 1) * np.where(np.isnan(minutes), 1, lasts / minutes)
    ml = np.where(kind == "mL", ml, np.nan) * concept.map(FLUIDS).to_numpy(dtype=float)
    drug = concept.map({name: each[0] for name, each in VASOACTIVES.items()})
    in_units = (drug == "vasopressin").to_numpy()
    strength = np.where(
        kind == "mL", rows.get("concentration", np.nan), np.where(kind == np.where(in_units, "units", "mcg"), 1, np.nan)
    )
    with np.errstate(all="ignore"):
        rate = value * strength / np.where(np.isnan(minutes), lasts, minutes) * weight ** (is_per_kg - ~in_units)
        rate *= concept.map({name: each[1] for name, each in VASOACTIVES.items()}).to_numpy(dtype=float)
        highest = np.minimum(HIGHEST_NOREPINEPHRINE / drug.map(NOREPINEPHRINE_PER_RATE).to_numpy(dtype=float), 1000)
    faults = {
        "not asked for": ~is_fluid & ~is_drip & ~concept.isin(wanted.drugs),
        "no time": rows["start"].isna() | stop.isna(),
        "ends before it starts": lasts < 0,
        "no usable value": (is_fluid | is_drip) & ~(rows["value"] >= 0),
        "a push dose": is_drip & (lasts == 0),
        UNKNOWN_UNIT: ((is_fluid & np.isnan(ml)) | (is_drip & np.isnan(rate))) & (rows["value"] != 0),
        "implausible value": ml > _MOST_ML,
        "kept, capped": rate > highest,
        f"kept, assuming {_USUAL_KG} kg": np.isnan(kg) & np.where(is_drip, is_per_kg != ~in_units, is_per_kg > 0),
    }
    return rows.assign(
        stop=stop,
        ml=np.nan_to_num(ml),
        drug=drug,
        rate=np.minimum(rate, highest),
        charted_after=rows.get("known", np.nan) >= stop,
        disposition=_dispositions(rows, "start", faults),
    )


def _weights(infusions: pd.DataFrame, measured: pd.DataFrame) -> Floats:
    """The latest that was known when each began."""
    weights = measured[(measured["concept"] == "weight") & (measured["disposition"] == KEPT)].sort_values(
        ["known", "value"]
    )
    starts = infusions[["stay_id", "start"]].dropna().sort_values("start")
    if weights.empty or starts.empty:
        return np.full(len(infusions), np.nan)
    found = pd.merge_asof(
        starts, weights[["stay_id", "known", "value"]], left_on="start", right_on="known", by="stay_id"
    )
    return np.asarray(found["value"].set_axis(starts.index).reindex(infusions.index), dtype=float)
