"""Records as long tables again: to write them, or to put a small reader's through the rules."""

import numpy as np
import pandas as pd

from wardround.clinical.optional import LABORATORY
from wardround.clinical.units import CONVERSIONS
from wardround.clinical.variables import STATE
from wardround.files.errors import WardroundError, listed
from wardround.sources.concepts import ANTIBIOTIC, BY_TABLE, CULTURE, OUTSIDE_ICU, STATUSES, UNMAPPED, VASOACTIVES
from wardround.sources.records import DAY, FLUID, VASOPRESSOR, Records
from wardround.sources.rows import LongTable, Rows

_UNITS = {name: variable.unit for name, variable in (STATE | LABORATORY).items()} | {
    name: "mL" for name, units in CONVERSIONS.items() if "ml" in units
}


def long_tables(records: Records) -> dict[str, pd.DataFrame]:
    """measurements, infusions and events, with concepts for names."""
    rows = records.measurements.assign(name=records.measurements["signal"].astype(str))
    statuses = pd.DataFrame([(name, *status) for name, status in STATUSES.items()], columns=["event", "name", "value"])
    measured = rows[~rows["name"].isin(statuses["name"])]
    changes = rows.merge(statuses.astype({"value": float}))
    # Part of a treatment would pass for all of it.
    fluids = records.fluids[:0] if FLUID in records.unrecorded else records.fluids
    drips = records.vasoactives[:0] if VASOPRESSOR in records.unrecorded else records.vasoactives
    orders = records.orders
    infusions = [
        fluids.assign(
            name=np.where(fluids["bedside"], "saline", OUTSIDE_ICU),
            value=fluids["ml"],
            unit="mL",
            known=fluids["stop"].where(fluids["charted_after"].astype(bool)),
        ),
        drips.assign(
            name=drips["drug"],
            value=drips["rate"],
            unit=np.where(drips["drug"] == "vasopressin", "units/min", "mcg/kg/min"),
            known=np.nan,
        ),
        orders.assign(name=orders["treatment"], stop=orders["stop"].where(orders["rate"].notna())),
    ]
    events = [
        records.antibiotics.assign(name=ANTIBIOTIC),
        records.cultures.assign(name=CULTURE),
        changes.assign(name=changes["event"], time=changes["known"], date_only=False),
    ]
    return {
        "measurements": _joined(
            [measured.assign(unit=measured["name"].map(_UNITS))], "time name value unit known same_admission plausible"
        ),
        "infusions": _joined(infusions, "start stop name value unit known"),
        "events": _joined(events, "time name date_only"),
    }


def _joined(parts: list[pd.DataFrame], columns: str) -> pd.DataFrame:
    names = ["stay_id", *columns.split()]
    filled = [part.reindex(columns=names).dropna(axis=1, how="all") for part in parts if len(part)]
    return pd.concat(filled or [pd.DataFrame()], ignore_index=True).reindex(columns=names)


def as_rows(records: Records) -> Rows:
    stays, tables = records.stays, {}
    ids = pd.Index(stays["stay_id"])
    if ids.has_duplicates:
        raise WardroundError(f"Stay {ids[ids.duplicated()][0]} comes twice. Give each stay one row.")
    if unknown := sorted(set(records.vasoactives["drug"].map(str)) - set(VASOACTIVES)):
        raise WardroundError(f"The reader has drips of {listed(unknown)}. Name each as one of {listed(VASOACTIVES)}.")
    for name, rows in long_tables(records).items():
        concepts = [*BY_TABLE[name], *records.orders["treatment"].unique()]
        more = {
            "stay": ids.get_indexer(pd.Index(rows["stay_id"])),
            "concept": rows["name"].where(rows["name"].isin(concepts), UNMAPPED),
            "time_is_date": rows.get("date_only", False),
            "charted_after": rows.reindex(columns=["known"])["known"].notna(),
        }
        tables[name] = [LongTable.of(name, rows.assign(**more))]
    stays = stays.assign(death_time_is_date=stays["death_time"].astype(float) % DAY == 0)
    return Rows(stays, tables["measurements"], tables["infusions"], tables["events"], records.diagnoses)
