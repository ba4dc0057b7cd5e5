"""Any source's records as long tables."""

import threading
from pathlib import Path

import numpy as np
import pandas as pd

from wardround.clinical.optional import DRUGS, LABORATORY
from wardround.clinical.variables import STATE
from wardround.files.folders import stored_folder
from wardround.files.outputs import write_csv
from wardround.sources.long.concepts import ANTIBIOTIC, CULTURE, OUTSIDE_ICU, STATUSES
from wardround.sources.long.reader import WRITTEN
from wardround.sources.reader import open_reader
from wardround.sources.records import Records, Wanted
from wardround.sources.resources import Resources

_UNITS = {name: each.unit for name, each in (STATE | LABORATORY).items()} | {"urine": "mL", "urine_before_icu": "mL"}
_TIMES = ["entered", "left", "death_time", "time", "known", "start", "stop"]


def write_long_tables(folder: Path, out: Path, resources: Resources, time_zone: str | None) -> None:
    source, lock = (
        open_reader(folder, wanted=Wanted(tuple(LABORATORY), drugs=DRUGS), time_zone=time_zone),
        threading.Lock(),
    )
    with stored_folder(out, WRITTEN) as draft:

        def append(records: Records) -> None:
            for name, table in _long_tables(records).items():
                for column in table.columns.intersection(_TIMES):
                    table[column] = pd.to_datetime(table[column].astype(float).round(), unit="s", utc=True)
                with lock:
                    write_csv(table, part := draft.path / "part.csv")
                    is_first = not (path := draft.path / f"{name}.csv").exists()
                    with path.open("ab") as file:
                        file.write(part.read_bytes() if is_first else part.read_bytes().partition(b"\n")[2])
                    part.unlink()

        source.map(append, draft.path / "scratch", resources)
        draft.manifest = {"database": source.name, "synthetic": source.is_synthetic}


def _long_tables(records: Records) -> dict[str, pd.DataFrame]:
    stays, rows, fluids, drips = records.stays, records.measurements, records.fluids, records.vasoactives
    rows = rows.assign(name=rows["signal"].astype(str))
    statuses = pd.DataFrame([(name, *each) for name, each in STATUSES.items()], columns=["event", "name", "value"])
    measured = rows[~rows["name"].isin(statuses["name"])]
    unknown = stays.assign(doses_known_until=stays.get("doses_known_until", np.nan)).dropna(subset="doses_known_until")
    infusions = [
        fluids.assign(
            name=np.where(fluids["bedside"], "saline", OUTSIDE_ICU),
            value=fluids["ml"],
            unit="mL",
            known=fluids["stop"].where(fluids["charted_after"]),
        ),
        drips.assign(
            name=drips["drug"],
            value=drips["rate"],
            unit=np.where(drips["drug"] == "vasopressin", "units/min", "mcg/kg/min"),
        ),
        records.orders.assign(name=records.orders["treatment"]),
        # What was given is not known, only that it was.
        unknown.assign(
            name="norepinephrine", start=unknown["doses_known_until"], stop=unknown["left"], value=1, unit="unknown"
        ),
    ]
    events = [
        records.antibiotics.assign(name=ANTIBIOTIC),
        records.cultures.assign(name=CULTURE),
        rows[rows["plausible"]]
        .merge(statuses.astype({"value": float}))
        .assign(name=lambda each: each["event"], date_only=False),
    ]
    sex = stays["female"].map({1: "F", 0: "M"})
    more = ["death_time", "readmission", "has_contradiction", *stays.columns.intersection(["site", "excluded"])]
    return {
        "stays": stays.assign(sex=sex, died=stays["died_in_hospital"])[
            ["stay_id", "patient_id", "entered", "left", "age", "sex", "died", *more]
        ],
        "measurements": _joined(
            [measured.assign(unit=measured["name"].map(_UNITS))], "time name value unit known same_admission plausible"
        ),
        "infusions": _joined(infusions, "start stop name value unit known"),
        "events": _joined(events, "time name date_only"),
    }


def _joined(parts: list[pd.DataFrame], columns: str) -> pd.DataFrame:
    """`copy` tells equal rows apart, which would otherwise be taken for one."""
    names = ["stay_id", *columns.split()]
    filled = [each.reindex(columns=names).dropna(axis=1, how="all") for each in parts if len(each)]
    rows = (
        pd.concat(filled or [pd.DataFrame()], ignore_index=True)
        .reindex(columns=names)
        .sort_values(names[:3], kind="stable")
    )
    return rows.assign(copy=rows.groupby(names, dropna=False).cumcount())
