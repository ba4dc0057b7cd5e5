"""What CLIF's schemas allow, and what sites do with them."""

import json

import numpy as np
import pandas as pd
import pytest

import wardround
from tests.sources.forms import Stay, at, build, tables_of, write

CONTINUOUS, INTERMITTENT = "medication_admin_continuous", "medication_admin_intermittent"


def adding(**more):
    """For the first stay. A number under a column of times is an hour."""

    def change(tables):
        for name, rows in more.items():
            rows = pd.DataFrame(rows).assign(hospitalization_id=1, patient_id=1)
            for column in rows.filter(like="_dttm"):
                rows[column] = [at(hour, "+00:00") for hour in rows[column]]
            tables[name] = pd.concat([tables.get(name), rows])
        return tables

    return change


def steps_with(folder, stay=None, settings=None, **more):
    return build("CLIF", {"a": stay or Stay()}, folder, adding(**more), **settings or {}).steps.loc["a"]


def drips(*rows, drug="norepinephrine", unit="mcg/kg/min"):
    columns = ["admin_dttm", "mar_action_category", "med_dose", "med_order_id"]
    return pd.DataFrame(rows, columns=columns).assign(med_category=drug, med_dose_unit=unit)


def test_only_blood_counts_and_any_spelling_of_no_unit(tmp_path):
    labs = [
        ("creatinine", 0.6, "mg/dL", "plasma_blood"),
        ("creatinine", 37, "mg/dL", "urine"),
        ("lactate", 9, "mmol/L", "pleural"),
        ("ph_arterial", 7.3, "(no units)", None),
        ("inr", 1.4, "(no units)", "blood/plasma/serum"),
        ("wbc", 12, "thous/uL", None),
    ]
    labs = pd.DataFrame(labs, columns=["lab_category", "lab_value", "reference_unit", "lab_specimen_category"])
    state = steps_with(tmp_path, labs=labs.assign(lab_collect_dttm=1, lab_result_dttm=1.5)).loc[0]
    assert state[["creatinine", "lactate", "ph", "inr", "wbc"]].fillna(-1).tolist() == [0.6, -1, 7.3, 1.4, 12]


def test_devices_and_limits_of_care_in_any_category(tmp_path):
    devices = [(3, "imv", ""), (7, "t_piece", ""), (11, "IMV", ""), (15, "blow_by", ""), (19, "Other", "BiPAP mask")]
    status = [{"start_dttm": 8, "code_status_category": "Other", "code_status_name": "Comfort Measures Only"}]
    steps = steps_with(
        tmp_path,
        settings={"protocol": {"variables": {"comfort": "comfort_care"}}},
        respiratory_support=pd.DataFrame(devices, columns=["recorded_dttm", "device_category", "device_name"]),
        code_status=status,
    )
    assert steps["ventilated"][:6].tolist() == [0, 1, 0, 1, 0, 1]
    assert steps["comfort"][:3].tolist() == [0, 0, 1]


@pytest.mark.parametrize("order", [7, None, ""])
def test_a_drip_runs_from_its_start_to_its_stop(tmp_path, order):
    rows = [
        *((3, "start", 0.1), (5, "verify", None), (7, "verify", 0.1), (7, "stop", 0.1)),
        *((11, "start", 0.2), (15, "stop", 0), (15, "start", 0.3), (42.5, "stop", 0)),
    ]
    steps = steps_with(tmp_path, **{CONTINUOUS: drips(*((*row, order) for row in rows))})
    assert steps["vasopressor"].dropna().tolist() == [0.1, 0.1, 0.2] + [0.3] * 8


@pytest.mark.parametrize("has_ids", [True, False])
def test_two_bags_at_once(tmp_path, has_ids):
    rows = [(3, "start", 100, 1), (7, "start", 10, 2), (8, "stop", 0, 1), (9, "dose_change", 20, 2), (10, "stop", 0, 2)]
    rows += [(15, "start", 50, 3), (19, "start", 50, 4), (20, "stop", 0, 4)]
    bags = drips(*rows, drug="sodium_chloride", unit="mL/hour")
    steps = steps_with(tmp_path, **{CONTINUOUS: bags if has_ids else bags.assign(med_order_id=None)})
    assert steps["fluid_ml"].tolist() == pytest.approx([301.67, 238.33, 0, np.nan], nan_ok=True)


def test_a_site_that_charts_no_stops_is_refused(tmp_path):
    with pytest.raises(wardround.WardroundError, match="starts 20 drips and stops 0"):
        build("CLIF", {str(number): Stay().drip(3, None, 0.1) for number in range(20)}, tmp_path)


def test_a_site_whose_boluses_have_no_table_has_no_fluid_dose(tmp_path):
    def without_boluses(tables):
        return tables | {INTERMITTENT: tables[INTERMITTENT].query("med_category != 'sodium_chloride'")}

    ward = {"a": Stay().drip(3, 5, 0.1).drip(3, 9, 20, "mL/hour", "saline")}
    built = build("CLIF", ward, tmp_path, without_boluses)
    assert "fluid_ml" not in built.steps
    assert built.steps[["input_4h", "input_total"]].count().sum() == 0
    assert built.steps["vasopressor"][:2].tolist() == [0.1, 0]
    assert json.loads((built.cohort.path / "wardround.json").read_text())["settings"]["treatments"] == ["vasopressor"]
    with pytest.raises(wardround.WardroundError, match="Fluid cannot be studied in CLIF"):
        build("CLIF", ward, tmp_path, without_boluses, protocol="clovers", outcome="hospital")


def test_a_fluid_is_what_the_sites_own_name_says(tmp_path):
    rows = [
        *((hour, "po_intake", "Water", 50) for hour in range(2, 48, 2)),
        (4, "iv_crystalloid", "LR", 500),
        (5, "iv_crystalloid", "D5W", 900),
        (8, "iv_crystalloid", "0.45% NaCl", 400),
        (12, "iv_colloid", "Albumin 25%", 100),
        (16, "iv_colloid", "Albumin", 100),
    ]
    intake = pd.DataFrame(rows, columns=["recorded_dttm", "input_category", "input_name", "input_volume"])
    steps = steps_with(tmp_path, input=intake.assign(input_group="iv_fluids"))
    assert steps["fluid_ml"].tolist() == pytest.approx([500, 200, 500, np.nan], nan_ok=True)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_times_without_a_zone_beside_others_need_one(tmp_path, suffix):
    tables = tables_of("CLIF", {"a": Stay().measure("lactate", 7, 5)})
    labs = tables.pop("labs").astype(str)
    for column in ("lab_collect_dttm", "lab_result_dttm"):
        labs[column] = pd.to_datetime(labs[column]).dt.tz_convert("America/New_York").dt.tz_localize(None)
    raw = write("CLIF", tables, tmp_path / "raw")
    getattr(labs, f"to_{suffix}")(raw / f"clif_labs.{suffix}")
    with pytest.raises(wardround.WardroundError, match="some times have a zone and some do not"):
        wardround.sepsis_cohort(raw, tmp_path / "out")
    cohort = wardround.sepsis_cohort(raw, tmp_path / "out", time_zone="America/New_York")
    assert pd.read_parquet(cohort.path / "steps.parquet")["lactate"][:3].fillna(0).tolist() == [0, 0, 5]
