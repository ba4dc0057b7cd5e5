"""Some people's CLIF tables as long tables."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from wardround.sources import free_text
from wardround.sources.clif import categories
from wardround.sources.clif.categories import plain
from wardround.sources.clif.layout import CONTINUOUS, INTERMITTENT
from wardround.sources.concepts import ANTIBIOTIC, CULTURE, IGNORED, OTHER_INTAKE
from wardround.sources.records import DAY, HOUR
from wardround.sources.rows import CONTINUES, OUR_UNIT, STARTS, STOPS, LongTable, Rows, numbers_in

_BEFORE_ENTRY, _LABS_BEFORE_ENTRY, _AFTER_EXIT = 6 * HOUR, 7 * DAY, DAY
_NOT_INTRAVENOUS = ("enteral", "im", "inhaled", "buccal_sublingual", "intrapleural")
_GIVEN, _NOT_GIVEN = ("given", "bolus"), ("not_given", "other")
Tables = Mapping[str, pd.DataFrame]


def clif_rows(stays: pd.DataFrame, tables: Tables, drugs: Mapping[str, str], *, has_intake: bool) -> Rows:
    """Fluids come from the table of intake if the site fills it, and otherwise from the medications."""
    return Rows(
        stays,
        _measurements(stays, tables),
        _infusions(stays, tables, drugs, has_intake=has_intake),
        _events(stays, tables),
        has_gaps_in_intake=has_intake,
    )


def _near(stays: pd.DataFrame, rows: pd.DataFrame, time: str, before: float = _BEFORE_ENTRY) -> pd.DataFrame:
    """Each row, for every stay of its hospitalization that it is near."""
    key = "hospitalization_id" if "hospitalization_id" in rows else "patient_id"
    rows = rows.rename(columns={time: "time", f"{time}_is_date": "time_is_date"})
    rows = rows.assign(raw_row=np.arange(len(rows))).merge(stays[[key, "stay", "entered", "left"]])
    latest = rows["time"] + DAY * rows["time_is_date"]
    rows = rows[~((latest < rows["entered"] - before) | (rows["time"] >= rows["left"] + _AFTER_EXIT))]
    return rows.assign(again=rows["raw_row"].duplicated())


def _by_category(source: str, rows: pd.DataFrame, column: str, concepts: Mapping[str, str]) -> LongTable:
    table = LongTable.of(source, rows.rename(columns={column: "name"}), "wording", "lab_specimen_category")
    names = plain(table.labels["name"])
    return table.labelled(name=names, concept=[concepts.get(name, IGNORED) for name in names])


def _by_wording(table: LongTable, patterns: Mapping[str, str], chosen: "pd.Series[bool]") -> LongTable:
    """For the chosen labels, the site's own wording decides, where it shows a concept."""
    labels = table.labels
    concepts = [
        free_text.concept_of(wording, patterns, concept) if is_chosen else concept
        for wording, concept, is_chosen in zip(labels["wording"], labels["concept"], chosen, strict=True)
    ]
    return table.labelled(concept=concepts)


def _volumes(rows: pd.DataFrame, table: str) -> pd.DataFrame:
    has_volume = rows[f"{table}_volume"].notna()
    return rows.assign(
        value=rows[f"{table}_volume"].fillna(rows[f"{table}_value"]),
        unit=rows[f"{table}_unit"].mask(has_volume).fillna("mL"),
        identity=pd.factorize(rows[f"{table}_category"].fillna("") + rows[f"{table}_name"].fillna(""))[0],
    )


def _measurements(stays: pd.DataFrame, tables: Tables) -> Iterator[LongTable]:
    if (rows := tables.get("vitals")) is not None:
        rows = rows.rename(columns={"vital_value": "value"})
        is_weight = plain(rows["vital_category"]) == "weight_kg"
        for part, before in ((rows[~is_weight], _BEFORE_ENTRY), (rows[is_weight], np.inf)):
            near = _near(stays, part, "recorded_dttm", before)
            yield _by_category("vitals", near, "vital_category", categories.VITALS).labelled(unit=OUR_UNIT)
    if (rows := tables.get("labs")) is not None:
        yield _labs(_near(stays, rows, "lab_collect_dttm", _LABS_BEFORE_ENTRY))
    if (rows := tables.get("patient_assessments")) is not None:
        rows = _near(stays, rows, "recorded_dttm").rename(columns={"numerical_value": "value"})
        yield _by_category("patient_assessments", rows, "assessment_category", categories.GCS).labelled(unit=OUR_UNIT)
    if (rows := tables.get("respiratory_support")) is not None:
        rows = _near(stays, rows.dropna(subset="fio2_set"), "recorded_dttm").rename(columns={"fio2_set": "value"})
        yield LongTable.of("respiratory_support", rows).labelled(name="fio2_set", concept="fio2", unit=OUR_UNIT)
    if (rows := tables.get("output")) is not None:
        rows = _volumes(_near(stays, rows, "recorded_dttm"), "output")
        yield _by_category("output", rows, "output_group", {"urine": "urine"})
    if (rows := tables.get("input")) is not None:
        rows = _near(stays, rows[plain(rows["input_category"]) == categories.IRRIGANT], "recorded_dttm")
        yield _by_category("input", _volumes(rows, "input"), "input_category", {categories.IRRIGANT: "irrigant_in"})


def _labs(rows: pd.DataFrame) -> LongTable:
    names = {"lab_result_dttm": "known", "lab_result_dttm_is_date": "known_is_date", "reference_unit": "unit"}
    written = numbers_in(rows["lab_value"])
    numeric = rows["lab_value_numeric"]
    rows = rows.rename(columns=names).assign(
        value=numeric.mask(numeric.isna(), written["value"]), at_limit=written["at_limit"]
    )
    table = _by_category("labs", rows, "lab_category", categories.LABS)
    is_blood = plain(table.labels["lab_specimen_category"]).str.contains(categories.BLOOD)
    return table.labelled(fault=np.where(is_blood, "", "not of blood"))


def _infusions(
    stays: pd.DataFrame, tables: Tables, drugs: Mapping[str, str], *, has_intake: bool
) -> Iterator[LongTable]:
    fluids = {} if has_intake else categories.FLUIDS
    if (rows := tables.get(CONTINUOUS)) is not None:
        # A drip may have been set long before the stay, and its stop may come long after.
        rows = _near(stays.assign(left=np.inf), rows, "admin_dttm", np.inf)
        action = plain(rows["mar_action_category"])
        stops = (action == "stop") | (plain(rows["mar_action_group"]) == "not_administered")
        # A change of dose must give the new one, as a start must.
        needs_a_dose = (action == "dose_change") & rows["med_dose"].isna()
        rows = rows.assign(
            action=np.select([stops, (action == "start") | needs_a_dose], [STOPS, STARTS], CONTINUES), sets_rate=True
        )
        yield _medications(CONTINUOUS, rows, fluids, drugs)
    if (rows := tables.get(INTERMITTENT)) is not None:
        action = plain(rows["mar_action_category"])
        # A dose that may or may not have been given is unknown.
        rows = rows.assign(med_dose=rows["med_dose"].where(action.isin(_GIVEN)))[~action.isin(_NOT_GIVEN)]
        yield _medications(INTERMITTENT, _near(stays, rows, "admin_dttm", DAY), fluids, drugs)
    if has_intake and (rows := tables.get("input")) is not None:
        rows = _volumes(_near(stays, rows, "recorded_dttm"), "input")
        is_kind = plain(rows["input_group"]).isin(categories.INTAKE)
        rows = rows.rename(columns={"time": "stop", "time_is_date": "stop_is_date", "input_name": "wording"}).assign(
            kind=rows["input_group"].where(is_kind, rows["input_category"]), charted_after=True
        )
        table = _by_category("input", rows, "kind", categories.INTAKE)
        table = _by_wording(table, free_text.FLUIDS, table.labels["name"].isin(categories.INTAKE))
        yield table.labelled(concept=table.labels["concept"].replace(IGNORED, OTHER_INTAKE))


def _medications(source: str, rows: pd.DataFrame, fluids: Mapping[str, str], drugs: Mapping[str, str]) -> LongTable:
    names = {"time": "start", "time_is_date": "start_is_date", "med_dose": "value", "med_dose_unit": "unit"}
    order = rows["med_order_id"].str.strip()
    rows = rows.rename(columns=names | {"med_name": "wording"}).assign(
        order=pd.factorize(order.mask(order == ""))[0],
        fault=np.where(plain(rows["med_route_category"]).isin(_NOT_INTRAVENOUS), "not intravenous", ""),
    )
    concepts = dict(fluids)
    for name in plain(rows["med_category"]).unique():
        asked = [treatment for treatment, part in drugs.items() if part.replace(" ", "_") in name]
        vasoactive = free_text.concept_of(name, free_text.VASOACTIVES)
        concepts[name] = vasoactive if vasoactive != IGNORED else asked[0] if asked else fluids.get(name, IGNORED)
    table = _by_category(source, rows, "med_category", concepts)
    # A site may leave a row without a category. A drug that is mixed in saline is then told from it by its unit.
    has_none = table.labels["name"].isin(["", "other"])
    is_volume = table.labels["unit"].str.lower().str.startswith("ml") & bool(fluids)
    table = _by_wording(table, free_text.FLUIDS, table.labels["name"].isin(fluids) | (has_none & is_volume))
    return _by_wording(table, free_text.VASOACTIVES, has_none)


def _events(stays: pd.DataFrame, tables: Tables) -> Iterator[LongTable]:
    if (rows := tables.get(INTERMITTENT)) is not None:
        rows = rows[plain(rows["med_group"]) == categories.ANTIBIOTICS]
        rows = _near(stays, rows[plain(rows["mar_action_category"]).isin(_GIVEN)], "admin_dttm")
        yield _by_category(INTERMITTENT, rows, "med_category", {}).labelled(concept=ANTIBIOTIC)
    if (rows := tables.get("microbiology_culture")) is not None:
        rows = _near(stays, rows, "collect_dttm", _LABS_BEFORE_ENTRY)
        yield LongTable.of("microbiology_culture", rows).labelled(name=CULTURE, concept=CULTURE)
    if (rows := tables.get("respiratory_support")) is not None:
        rows = _near(stays, rows, "recorded_dttm").rename(columns={"device_name": "wording"})
        table = _by_category("respiratory_support", rows, "device_category", categories.DEVICES)
        yield _by_wording(table, free_text.BREATHING, table.labels["concept"] == IGNORED)
    if (rows := tables.get("code_status")) is not None:
        rows = _near(stays.assign(entered=np.fmin(stays["admitted"], stays["entered"])), rows, "start_dttm")
        rows = rows.rename(columns={"code_status_name": "wording"})
        table = _by_category("code_status", rows, "code_status_category", categories.CODE_STATUS)
        yield _by_wording(table, free_text.CODE_STATUS, table.labels["concept"] == IGNORED)
