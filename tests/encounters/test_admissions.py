"""Admissions that overlap, lack an end or have only dates, in MIMIC's form and in MEDS."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import wardround
from wardround import WardroundError

ORIGIN = pd.Timestamp(2150, 1, 1)


class Admission(NamedTuple):
    """Times are hours from a midnight, so a multiple of 24 is a date with no time."""

    person: int
    start: float | None
    end: float | None
    died: int | None = 0


ADMISSIONS = {
    "outer": Admission(1, 10, 250),
    "inner": Admission(1, 50, 60),
    "outer, with a return": Admission(2, 10, 250),
    "inner, with a return": Admission(2, 50, 60),
    "the return": Admission(2, 300, 310),
    "ends on a date": Admission(3, 10, 72),
    "ends on the date of its start": Admission(4, 10, 0),
    "ends on the seventh day": Admission(5, 10, 168),
    "ends unknown": Admission(6, 10, 60, died=None),
    "before one with no start": Admission(7, 10, 60),
    "no start": Admission(7, None, 200),
    "no end": Admission(8, 10, None),
    "after one with no end": Admission(8, 1000, 1010),
    "left on the morning of death": Admission(9, 10, 55),
    "came back and died": Admission(9, 58, 65, died=1),
    "died with no discharge": Admission(10, 10, None, died=1),
    "the last in the records": Admission(11, 9001, 9010),
}
DEATHS = {9: 65, 10: 48}
# Person, hour and result. None has an admission id.
LABS = [(1, 20, 1), (1, 55, 2), (1, 100, 3), (1, 260, 4), (1, 120, 5), (1, 240, 6), (3, 80, 7), (8, 1005, 8)]
IDS = {name: number for number, name in enumerate(ADMISSIONS, start=100)}


def at(hours):
    return pd.NaT if hours is None else ORIGIN + pd.Timedelta(hours=hours)


def write_mimic(folder):
    admissions = [
        (stay.person, IDS[name], at(stay.start), at(stay.end), None, stay.died) for name, stay in ADMISSIONS.items()
    ]
    billed = [(stay.person, IDS[name], "A419", 10) for name, stay in ADMISSIONS.items()]
    people = [
        (person, "F", 60, 2150, at(DEATHS[person] // 24 * 24 if person in DEATHS else None)) for person in range(1, 12)
    ]
    tables = {
        "admissions": ("subject_id hadm_id admittime dischtime deathtime hospital_expire_flag", admissions),
        "patients": ("subject_id gender anchor_age anchor_year dod", people),
        "diagnoses_icd": ("subject_id hadm_id icd_code icd_version", billed),
        "procedures_icd": ("subject_id hadm_id icd_code icd_version", []),
        "d_icd_diagnoses": ("icd_code icd_version long_title", [("A419", 10, "Sepsis")]),
        "d_icd_procedures": ("icd_code icd_version long_title", []),
        "d_labitems": ("itemid label fluid", [(50813, "Lactate", "Blood")]),
        "prescriptions": ("subject_id hadm_id starttime drug drug_type route", [(1, 100, at(24), "a", "MAIN", "IV")]),
        "labevents": (
            "itemid subject_id hadm_id specimen_id charttime storetime value valuenum valueuom",
            [(50813, person, None, 1, at(hour), None, value, value, "mmol/L") for person, hour, value in LABS],
        ),
    }
    for name, (columns, rows) in tables.items():
        pd.DataFrame(rows, columns=columns.split()).to_csv(folder / f"{name}.csv", index=False)


def meds_events():
    rows = [(person, at(hour), "LAB//lactate", value, None) for person, hour, value in LABS]
    rows += [(person, at(hour), "MEDS_DEATH", None, None) for person, hour in {**DEATHS, 6: None}.items()]
    rows += [(1, at(24), "MEDICATION//START//a", None, 100)]
    for name, stay in ADMISSIONS.items():
        rows.append((stay.person, at(stay.start), "HOSPITAL_ADMISSION", None, IDS[name]))
        rows.append((stay.person, at(stay.end), "DIAGNOSIS//ICD//10//A419", None, IDS[name]))
        if stay.end is not None:
            rows.append((stay.person, at(stay.end), "HOSPITAL_DISCHARGE", None, IDS[name]))
    return pd.DataFrame(rows, columns=["subject_id", "time", "code", "numeric_value", "hadm_id"])


def write_meds(folder, events):
    (folder / "data").mkdir(exist_ok=True)
    events.to_parquet(folder / "data/0.parquet")


def build(folder, **settings):
    built = wardround.encounters_build(folder, folder / "out", cache="none", **settings)
    return pd.read_parquet(built.path / "codes.parquet")


@pytest.fixture(scope="module", params=["MIMIC", "MEDS"])
def codes(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    if request.param == "MIMIC":
        write_mimic(folder)
    else:
        write_meds(folder, meds_events())
    table = build(folder)
    return table.assign(name=table["encounter_id"].map({number: name for name, number in IDS.items()}))


def column(codes, name):
    return codes.groupby("name")[name].first().astype(float).replace(np.nan, None).to_dict()


def test_a_result_with_no_admission_joins_the_one_under_way(codes):
    owners = codes.query("kind == 'lab'").set_index("value")["name"].to_dict()
    expected = {1: "outer", 2: "inner", 3: "outer", 5: "outer", 6: "outer"}
    assert owners == expected | {7: "ends on a date", 8: "after one with no end"}


def test_what_has_only_a_date_is_known_when_that_day_or_the_stay_ends(codes):
    hours = codes.query("kind == 'lab'").set_index("value")["hours"]
    assert hours[[3, 5, 6]].tolist() == [90, 144 - 10, 250 - 10]
    assert codes.query("kind == 'medication'")["hours"].tolist() == [48 - 10]
    billed = column(codes.query("kind == 'diagnosis'"), "hours")
    assert (billed["ends on a date"], billed["ends on the date of its start"]) == (96 - 10, 24 - 10)


def test_an_admission_inside_another_is_no_readmission_and_has_no_discharge(codes):
    expected = {
        "outer": 0,
        "inner": None,
        "outer, with a return": 1,
        "inner, with a return": None,
        "the return": 0,
        "left on the morning of death": 1,
    }
    assert expected.items() <= column(codes, "outcome_readmission").items()


def test_an_unknown_outcome_is_not_0(codes):
    died, readmitted, stayed = (column(codes, name) for name in ("died", "outcome_readmission", "outcome_long_stay"))
    assert [outcome["ends unknown"] for outcome in (died, readmitted, stayed)] == [None] * 3
    assert readmitted["before one with no start"] is None
    assert (stayed["ends on a date"], stayed["ends on the seventh day"]) == (0, None)
    assert {name for name in died if died[name]} == {"came back and died", "died with no discharge"}
    assert set(ADMISSIONS) - set(died) == {"no start", "no end"}


def test_without_ids_no_admission_takes_the_end_of_another(tmp_path):
    events = meds_events().query("subject_id in (1, 8)").drop(columns="hadm_id")
    back_to_back = [(12, 10, "ADMISSION"), (12, 30, "DISCHARGE"), (12, 30, "ADMISSION"), (12, 35, "DISCHARGE")]
    same_day = [(13, 24, "ADMISSION"), (13, 24, "DISCHARGE"), (13, 100, "ADMISSION"), (13, 107, "DISCHARGE//DIED")]
    rows = [(person, at(hour), f"HOSPITAL_{code}") for person, hour, code in back_to_back + same_day]
    write_meds(tmp_path, pd.concat([events, pd.DataFrame(rows, columns=["subject_id", "time", "code"])]))
    stays = build(tmp_path).drop_duplicates("encounter_id")
    assert stays.groupby("patient_id")["stay_hours"].agg(list).to_dict() == {
        1: [240, 10],
        8: [10],
        12: [20, 5],
        13: [0, 7],
    }
    assert stays["died"].tolist() == [0] * 6 + [1]


def test_meds_that_records_no_death_shows_no_survival(tmp_path):
    write_meds(tmp_path, meds_events().query("code != 'MEDS_DEATH'"))
    assert build(tmp_path)["died"].isna().all()
    write_meds(tmp_path, meds_events().query("code != 'HOSPITAL_DISCHARGE'"))
    with pytest.raises(WardroundError, match="No MEDS code starts with HOSPITAL_DISCHARGE"):
        build(tmp_path)


def test_a_label_is_of_the_admission_under_way_and_counts_once(tmp_path):
    write_meds(tmp_path, pd.concat([meds_events()] * 2).sample(frac=1, random_state=0))
    rows = [(1, at(110), True), (1, at(110), True), (1, at(56), False), (3, at(20), True), (3, at(20), False)]
    labels = pd.DataFrame(rows, columns=["subject_id", "prediction_time", "boolean_value"])
    labels.to_parquet(path := tmp_path / "labels.parquet")
    results = build(tmp_path, labels=path).query("kind == 'lab'").groupby(["died", "prediction_time"])["value"]
    assert results.agg(list).to_dict() == {(0, at(56)): [2], (1, at(110)): [1, 3]}
    labels.assign(boolean_value=-1).to_parquet(path)
    with pytest.raises(WardroundError, match="neither true nor false"):
        build(tmp_path, labels=path)


def test_no_eicu_stay_depends_on_its_id(data, tmp_path):
    """Ids are reversed, which would reverse any order that was taken from them."""
    names = ("patient", "apachePatientResult", "diagnosis", "treatment", "medication", "lab")
    tables = {name: pd.read_csv(data / "eicu-demo" / f"{name}.csv.gz", dtype=str, nrows=300) for name in names}
    built = []
    for sign in (1, -1):
        for name, rows in tables.items():
            ids = sign * rows["patientunitstayid"].astype(int)
            rows.assign(patientunitstayid=ids).to_csv(tmp_path / f"{name}.csv", index=False)
        table = build(tmp_path).eval(f"encounter_id = {sign} * encounter_id")
        built.append(table.sort_values(["encounter_id", "kind", "code", "value"], ignore_index=True))
    pd.testing.assert_frame_equal(*built)
    assert built[0].groupby("patient_id")["encounter_id"].nunique().max() > 1
    assert not {"start", "outcome_readmission"} & set(built[0])
