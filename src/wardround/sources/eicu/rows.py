"""Some stays' eICU tables as long tables. Times are seconds from unit admission."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from wardround.sources import free_text
from wardround.sources.concepts import CULTURE, IGNORED, OTHER_INTAKE
from wardround.sources.eicu import labels
from wardround.sources.records import HOUR
from wardround.sources.rows import OUR_UNIT, LongTable, Rows, numbers_in

_RATE_HOLDS, _PLAN_REPEATS = 4 * HOUR, 12 * HOUR
Tables = Mapping[str, pd.DataFrame]


def eicu_rows(stays: pd.DataFrame, tables: Tables) -> Rows:
    return Rows(
        stays, _measurements(stays, tables), _infusions(tables), _events(stays, tables), has_gaps_in_intake=True
    )


def _by_name(source: str, rows: pd.DataFrame, concepts: Mapping[str, str]) -> LongTable:
    table = LongTable.of(source, rows)
    return table.labelled(concept=table.labels["name"].map(concepts))


def _by_pattern(source: str, rows: pd.DataFrame, patterns: Mapping[str, str]) -> LongTable:
    table = LongTable.of(source, rows, "is_food")
    return table.labelled(concept=[free_text.concept_of(name, patterns) for name in table.labels["name"]])


def _measurements(stays: pd.DataFrame, tables: Tables) -> Iterator[LongTable]:
    weighed = stays[["stay"]].assign(time=0.0, value=stays["admissionweight"]).dropna()
    yield LongTable.of("patient", weighed).labelled(name="admissionweight", concept="weight", unit=OUR_UNIT)
    for monitor in sorted(tables.keys() & labels.MONITORED):
        for column, signal in labels.MONITORED[monitor].items():
            filled = tables[monitor][["stay", "time", column]].dropna().rename(columns={column: "value"})
            yield LongTable.of(monitor, filled).labelled(name=column, concept=signal, unit=OUR_UNIT)
    if (rows := tables.get("nursecharting")) is not None:
        rows = rows.assign(**numbers_in(rows["value"]))
        yield _by_name("nursecharting", rows, labels.NURSED | labels.NURSED_BY_LABEL).labelled(unit=OUR_UNIT)
    if (rows := tables.get("lab")) is not None:
        written = numbers_in(rows["text"])
        value = rows["value"].mask(rows["value"].isna(), written["value"])
        value = value.mask(rows["name"] == "Base Deficit", -value.abs())
        table = _by_name("lab", rows.assign(value=value, at_limit=written["at_limit"]), labels.LABS)
        yield table.labelled(unit=table.labels["unit"].replace("", OUR_UNIT))
    if (rows := tables.get("respiratorycharting")) is not None:
        rows = rows.assign(**numbers_in(rows["value"]))
        yield LongTable.of("respiratorycharting", rows).labelled(concept="fio2", unit=OUR_UNIT)
    if (rows := tables.get("intakeoutput")) is not None:
        yield _by_pattern("intakeoutput", rows[~rows["is_intake"]], labels.URINE).labelled(unit=OUR_UNIT)


def _infusions(tables: Tables) -> Iterator[LongTable]:
    if (rows := tables.get("intakeoutput")) is not None:
        rows = rows[rows["is_intake"]]
        table = _by_pattern("intakeoutput", rows.assign(stop=rows["time"], charted_after=True), free_text.FLUIDS)
        is_other = table.labels["is_food"] | (table.labels["concept"] == IGNORED)
        yield table.labelled(concept=table.labels["concept"].mask(is_other, OTHER_INTAKE), unit="mL")
        yield _mentions("intakeoutput", rows[rows["value"] > 0])
    if (rows := tables.get("infusiondrug")) is not None:
        # There are no stops, and some rows give only the volume that a drip took.
        is_volume = rows["name"].str.match(r"(?i)\s*volume", na=False)
        rates = rows.assign(
            start=rows["time"],
            value=numbers_in(rows["value"])["value"],
            kg=numbers_in(rows["kg"])["value"],
            sets_rate=~is_volume,
            is_mention=is_volume,
            holds=_RATE_HOLDS,
        )
        table = _by_pattern("infusiondrug", rates, free_text.VASOACTIVES)
        # The unit is the name's last bracket.
        yield table.labelled(unit=table.labels["name"].str.extract(r"\(([^()]*)\)\s*$")[0].fillna(""))
    if (rows := tables.get("mentions")) is not None:
        yield _mentions("treatment", rows.assign(name=rows["name"].str.replace(r".*\|", "", regex=True)))
    if (rows := tables.get("orders")) is not None:
        yield LongTable.of("medication", rows.rename(columns={"time": "start"}))


def _mentions(source: str, rows: pd.DataFrame) -> LongTable:
    """No row of a drug's rate is not no drug, where another table shows that it ran."""
    table = _by_pattern(source, rows.assign(start=rows["time"], is_mention=True), free_text.VASOACTIVES)
    return table.only(~table.has_concept([IGNORED]))


def _events(stays: pd.DataFrame, tables: Tables) -> Iterator[LongTable]:
    if (rows := tables.get("antibiotics")) is not None:
        yield LongTable.of("medication", rows)
    if (rows := tables.get("microlab")) is not None:
        yield LongTable.of("microlab", rows).labelled(name=CULTURE, concept=CULTURE)
    if (rows := tables.get("careplangeneral")) is not None:
        plan = _by_pattern("careplangeneral", rows, free_text.CODE_STATUS | free_text.BREATHING)
        is_breathing = plan.has_concept(free_text.BREATHING.values())
        yield plan.only(~is_breathing)
        yield LongTable(_repeated(plan.rows[is_breathing], stays), plan.labels)


def _repeated(plans: pd.DataFrame, stays: pd.DataFrame) -> pd.DataFrame:
    """A plan stands until the next, whereas charted support lapses."""
    moments = plans[["stay", "time"]].drop_duplicates().sort_values("time")
    plans = plans.merge(stays[["stay", "left"]]).merge(moments.assign(until=moments.groupby("stay")["time"].shift(-1)))
    repeats = np.ceil((plans["until"].fillna(plans["left"]) - plans["time"]) / _PLAN_REPEATS).clip(lower=1).fillna(1)
    plans = plans.loc[plans.index.repeat(repeats.astype(int))]
    number = plans.groupby(level=0).cumcount()
    return plans.assign(time=plans["time"] + _PLAN_REPEATS * number, again=number > 0)
