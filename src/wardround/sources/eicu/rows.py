"""Some stays' eICU tables as long tables. Times are seconds from unit admission."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from wardround.sources.eicu import labels
from wardround.sources.long.concepts import CULTURE, STATUSES
from wardround.sources.long.shaping import charted_volumes, joined
from wardround.sources.records import HOUR

_RATE_HOLDS, _PLAN_REPEATS = 4 * HOUR, 12 * HOUR


def long_tables(stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    return {
        "measurements": joined("measurements", _measurements(stays, tables)),
        "infusions": joined("infusions", _infusions(tables)),
        "events": joined("events", _events(stays, tables)),
    }


def concepts_of(names: "pd.Series[str]", patterns: dict[str, str]) -> "pd.Series[str]":
    filled = names.fillna("")
    return filled.map({name: labels.concept_of(name, patterns) for name in filled.unique()})


def _numbers(text: "pd.Series[str]") -> "pd.Series[float]":
    place, distinct = pd.factorize(text, use_na_sentinel=False)
    numbers = pd.to_numeric(pd.Series(distinct).str.replace("%", "").str.strip(), errors="coerce")
    return pd.Series(numbers.to_numpy(dtype=float)[place], text.index)


def _as_fraction(rows: pd.DataFrame) -> pd.DataFrame:
    """FiO2 is charted either way, and the two ranges do not meet."""
    return rows.assign(
        value=rows["value"].mask((rows["concept"] == "fio2") & (rows["value"] >= 20), rows["value"] / 100)
    )


def _measurements(stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Iterator[pd.DataFrame]:
    weighed = stays.dropna(subset="admissionweight")
    yield weighed.assign(
        time=0.0, name="admissionweight", concept="weight", value=weighed["admissionweight"], unit="kg"
    )
    for table in (each for each in labels.MONITORED if each in tables):
        for column, signal in labels.MONITORED[table].items():
            filled = tables[table][["stay_id", "time", column]].dropna()
            yield filled.assign(name=column, concept=signal, value=filled[column])
    if (rows := tables.get("nursecharting")) is not None:
        concept = rows["name"].map(labels.NURSED | labels.NURSED_BY_LABEL)
        yield rows.assign(
            concept=concept, value=_numbers(rows["value"]), unit=np.where(concept == "temperature", "°C", "")
        )
    if (rows := tables.get("lab")) is not None:
        concept, unit = (rows["name"].map({name: each[at] for name, each in labels.LABS.items()}) for at in (0, 1))
        yield _as_fraction(
            rows.assign(
                concept=concept,
                unit=unit,
                value=rows["value"].mask(rows["name"] == "Base Deficit", -rows["value"].abs()),
            )
        )
    if (rows := tables.get("respiratorycharting")) is not None:
        yield _as_fraction(rows.assign(concept="fio2", unit="fraction", value=_numbers(rows["value"])))
    if (rows := tables.get("intakeoutput")) is not None:
        rows = rows[~rows["is_intake"]].drop_duplicates()
        yield rows.assign(concept=concepts_of(rows["name"], labels.URINE), unit="mL")


def _infusions(tables: Mapping[str, pd.DataFrame]) -> Iterator[pd.DataFrame]:
    if (rows := tables.get("intakeoutput")) is not None:
        rows = rows[rows["is_intake"]].drop_duplicates()
        yield charted_volumes(rows.assign(concept=concepts_of(rows["name"], labels.FLUIDS)))
    if (rows := tables.get("infusiondrug")) is not None:
        # The unit is the name's last bracket. There are no stops, so a rate holds until the drug's next, for a while.
        unit = rows["name"].str.extract(r"\(([^()]*)\)\s*$")[0].fillna("").replace("mg/kg/min", "unlikely: mg/kg/min")
        rows = rows.assign(
            concept=concepts_of(rows["name"], labels.VASOACTIVES), unit=unit, value=_numbers(rows["value"])
        )
        rows = (
            rows.dropna(subset="value")
            .assign(is_dose=unit.str.match("mcg|units"))
            .sort_values(["time", "is_dose", "value"])
        )
        rows = rows.drop_duplicates(["stay_id", "concept", "time"], keep="last")
        following = rows.groupby(["stay_id", "concept"])["time"].shift(-1)
        yield rows.assign(start=rows["time"], stop=np.fmin(following, rows["time"] + _RATE_HOLDS))
    if (rows := tables.get("orders")) is not None:
        yield rows


def _events(stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Iterator[pd.DataFrame]:
    if (rows := tables.get("antibiotics")) is not None:
        yield rows
    if (rows := tables.get("microlab")) is not None:
        yield rows.assign(name=CULTURE, concept=CULTURE)
    if (rows := tables.get("careplangeneral")) is not None:
        rows = rows.assign(concept=concepts_of(rows["name"], labels.CARE_PLAN))
        is_breathing = rows["concept"].isin([name for name, (signal, _) in STATUSES.items() if signal == "breathing"])
        yield rows[~is_breathing]
        # A plan stands until the next, whereas charted support lapses. So it is repeated.
        plans = rows[is_breathing].merge(stays[["stay_id", "left"]])
        moments = plans[["stay_id", "time"]].drop_duplicates().sort_values("time")
        plans = plans.merge(moments.assign(until=moments.groupby("stay_id")["time"].shift(-1)))
        repeats = (
            np.ceil((plans["until"].fillna(plans["left"]) - plans["time"]) / _PLAN_REPEATS).clip(lower=1).fillna(1)
        )
        plans = plans.loc[plans.index.repeat(repeats.astype(int))]
        yield plans.assign(time=plans["time"] + _PLAN_REPEATS * plans.groupby(level=0).cumcount())
