"""Some people's CLIF tables as long tables."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from wardround.sources.clif import categories
from wardround.sources.clif.categories import plain
from wardround.sources.long.concepts import ANTIBIOTIC, CULTURE, IGNORED, LIKE_A_VASOPRESSOR, VASOACTIVES
from wardround.sources.long.shaping import charted_volumes, joined
from wardround.sources.records import DAY, HOUR

_BEFORE_ENTRY, _LABS_BEFORE_ENTRY, _AFTER_EXIT = 6 * HOUR, 7 * DAY, DAY
_LONGEST_HOLD, _A_DOSE_COVERS = DAY, 8 * HOUR
"""Some sites chart no stops. A dose of a drug that a protocol names counts as an order for a usual interval."""


def long_tables(
    stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame], drugs: Mapping[str, str], *, has_intake: bool
) -> dict[str, pd.DataFrame]:
    """Fluids come from the table of intake if the site fills it, and otherwise from the medications."""
    return {
        "measurements": joined("measurements", _measurements(stays, tables)),
        "infusions": joined("infusions", _infusions(stays, tables, drugs, has_intake=has_intake)),
        "events": joined("events", _events(stays, tables)),
    }


def _near(
    stays: pd.DataFrame, rows: pd.DataFrame, time: str, before: float = _BEFORE_ENTRY, after: float = _AFTER_EXIT
) -> pd.DataFrame:
    """Each row, for every stay of its hospitalization that it is near."""
    key = "hospitalization_id" if "hospitalization_id" in rows else "patient_id"
    rows = rows.merge(stays[[key, "stay_id", "entered", "left"]])
    last = rows.get("stop", rows[time]).fillna(rows[time])
    return rows.assign(time=rows[time])[(last >= rows["entered"] - before) & (rows[time] < rows["left"] + after)]


def _named(rows: pd.DataFrame, column: str, concepts: Mapping[str, str]) -> pd.DataFrame:
    names = plain(rows[column])
    return rows.assign(name=names, concept=names.map(dict.fromkeys(names.unique(), IGNORED) | dict(concepts)))


def _measurements(stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Iterator[pd.DataFrame]:
    if (rows := tables.get("vitals")) is not None:
        rows = _named(rows, "vital_category", {name: each[0] for name, each in categories.VITALS.items()})
        rows = rows.assign(value=rows["vital_value"], unit=rows["concept"].map(dict(categories.VITALS.values())))
        yield _near(stays, rows[rows["concept"] != "weight"], "recorded_dttm")
        yield _near(stays, rows[rows["concept"] == "weight"], "recorded_dttm", np.inf)
    if (rows := tables.get("labs")) is not None:
        rows = _named(_near(stays, rows, "lab_collect_dttm", _LABS_BEFORE_ENTRY), "lab_category", categories.LABS)
        yield rows.assign(value=rows["lab_value_numeric"], unit=rows["reference_unit"], known=rows["lab_result_dttm"])
    if (rows := tables.get("patient_assessments")) is not None:
        yield _named(_near(stays, rows, "recorded_dttm"), "assessment_category", categories.GCS).rename(
            columns={"numerical_value": "value"}
        )
    if (rows := tables.get("respiratory_support")) is not None:
        rows = _near(stays, rows.dropna(subset="fio2_set"), "recorded_dttm")
        yield rows.assign(name="fio2_set", concept="fio2", value=rows["fio2_set"], unit="fraction")
    if (rows := tables.get("output")) is not None:
        rows = _named(_near(stays, rows, "recorded_dttm"), "output_group", {"urine": "urine"})
        yield rows.assign(value=rows["output_volume"], unit="mL")
    if (rows := tables.get("input")) is not None:
        rows = _near(stays, rows[plain(rows["input_category"]) == categories.IRRIGANT], "recorded_dttm")
        yield rows.assign(name=categories.IRRIGANT, concept="urine", value=-rows["input_volume"], unit="mL")


def _infusions(
    stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame], drugs: Mapping[str, str], *, has_intake: bool
) -> Iterator[pd.DataFrame]:
    def dosed(rows: pd.DataFrame, concepts: Mapping[str, str]) -> pd.DataFrame:
        names = plain(rows["med_category"]).unique()
        unmapped = {name: "" for name in names if LIKE_A_VASOPRESSOR.search(name) and name not in VASOACTIVES}
        asked = {name: treatment for name in names for treatment, part in drugs.items() if part in name}
        rows = _named(
            rows, "med_category", unmapped | asked | ({} if has_intake else categories.FLUIDS) | dict(concepts)
        )
        return _near(
            stays, rows.rename(columns={"admin_dttm": "start", "med_dose": "value", "med_dose_unit": "unit"}), "start"
        )

    if (rows := tables.get("medication_admin_continuous")) is not None:
        # A rate holds until its order's next row. Of rows at one instant, a stop comes first.
        rows = rows.assign(med_dose=rows["med_dose"].mask(plain(rows["mar_action_category"]) == "stop", 0)).dropna(
            subset="med_dose"
        )
        rows = rows.sort_values(["admin_dttm", "med_dose"])
        following = rows.groupby(["hospitalization_id", "med_order_id", "med_category"], dropna=False)[
            "admin_dttm"
        ].shift(-1)
        rows = rows.assign(stop=np.fmin(following, rows["admin_dttm"] + _LONGEST_HOLD))
        yield dosed(
            rows[(rows["med_dose"] != 0) & (rows["stop"] > rows["admin_dttm"])], {name: name for name in VASOACTIVES}
        )
    if (rows := tables.get("medication_admin_intermittent")) is not None:
        rows = dosed(_given(rows), {})
        yield rows.assign(stop=rows["start"] + _A_DOSE_COVERS * rows["concept"].isin(drugs))
    if has_intake and (rows := tables.get("input")) is not None:
        rows = rows.assign(
            kind=rows["input_group"].where(plain(rows["input_group"]).isin(categories.INTAKE), rows["input_category"])
        )
        rows = _named(_near(stays, rows, "recorded_dttm"), "kind", categories.INTAKE)
        yield charted_volumes(rows.assign(value=rows["input_volume"]))


def _events(stays: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> Iterator[pd.DataFrame]:
    if (rows := tables.get("medication_admin_intermittent")) is not None:
        rows = _near(stays, _given(rows[plain(rows["med_group"]) == categories.ANTIBIOTICS]), "admin_dttm", 0, 0)
        yield rows.assign(name=plain(rows["med_category"]), concept=ANTIBIOTIC)
    if (rows := tables.get("microbiology_culture")) is not None:
        yield _near(stays, rows, "collect_dttm", _LABS_BEFORE_ENTRY).assign(name=CULTURE, concept=CULTURE)
    if (rows := tables.get("respiratory_support")) is not None:
        yield _named(
            _near(stays, rows.dropna(subset="device_category"), "recorded_dttm"), "device_category", categories.DEVICES
        )
    if (rows := tables.get("code_status")) is not None:
        rows = _near(stays.assign(entered=np.fmin(stays["admission_dttm"], stays["entered"])), rows, "start_dttm")
        yield _named(rows, "code_status_category", categories.CODE_STATUS)


def _given(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[plain(rows["mar_action_category"]).isin(["given", "bolus"])]
