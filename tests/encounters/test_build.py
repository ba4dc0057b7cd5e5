"""On the real demos, against counts taken from their raw files with pandas."""

import shutil

import pandas as pd
import pytest

import wardround
from wardround import WardroundError
from wardround.encounters.reading import read_encounters
from wardround.sources.codes.recognising import recognise_codes

FEATURES = ["encounter_id", "kind", "system", "code", "value", "unit", "hours"]
DEMOS = {
    "eicu-demo": (2520, 126),
    "mimic-iii-demo": (129, 40),
    "mimic-iv-demo": (275, 15),
    "mimic-iv-demo-meds": (275, 15),
}


@pytest.fixture(scope="module")
def built(data, tmp_path_factory):
    return {name: wardround.encounters_build(data / name, tmp_path_factory.mktemp(name)) for name in DEMOS}


def codes(result):
    return pd.read_parquet(result.path / "codes.parquet")


def raw_tables(folder):
    return {name: (file.path.name, pd.read_csv(file.path, dtype=str)) for name, file in recognise_codes(folder).files}


@pytest.mark.parametrize("name", DEMOS)
def test_every_encounter_death_and_raw_row_is_counted(data, built, name):
    table = codes(built[name])
    assert (table["encounter_id"].nunique(), table.groupby("encounter_id")["died"].first().sum()) == DEMOS[name]
    assert table.groupby("patient_id")["split"].nunique().max() == 1
    assert "retrospective" in built[name].description
    assert table["description"].notna().equals(table["code"].notna())
    dispositions, raw = built[name].rows, {}
    for source, file in recognise_codes(data / name).files:
        if source in set(dispositions["source"]):
            read = (
                pd.read_parquet(file.path, columns=["code"])
                if source == "data"
                else pd.read_csv(file.path, usecols=[0])
            )
            raw[source] = raw.get(source, 0) + len(read)
    assert dispositions.groupby("source")["rows"].sum().to_dict() == raw
    assert (
        dispositions.query("fate == 'kept'")["rows"].sum()
        == (table["kind"].fillna("demographic") != "demographic").sum()
    )


def test_codes_keep_their_zeros_and_their_system(data, built):
    raw = pd.read_csv(data / "mimic-iv-demo/hosp/procedures_icd.csv.gz", dtype=str)
    ours = codes(built["mimic-iv-demo"]).query("kind == 'procedure'")
    expected = set(zip(raw["hadm_id"].astype(int), "ICD-" + raw["icd_version"], raw["icd_code"], strict=True))
    assert set(ours[["encounter_id", "system", "code"]].itertuples(index=False)) == expected
    assert ours["code"].str.startswith("00").any()


def test_meds_and_mimic_iv_give_the_same_diagnoses_and_outcomes(built):
    mimic, meds = (codes(built[name]).query("kind == 'diagnosis'") for name in ("mimic-iv-demo", "mimic-iv-demo-meds"))
    meds = meds.assign(code=meds["code"].str.split("//").str[-1])
    columns = ["encounter_id", "code", "died", "stay_hours"]
    assert set(mimic[columns].itertuples(index=False)) == set(meds[columns].itertuples(index=False))
    assert not codes(built["mimic-iv-demo-meds"])["code"].str.contains("DISCHARGE|DEATH").any()


def test_eicu_keeps_unknown_outcomes_unknown_and_carries_apache(built):
    table = read_encounters(built["eicu-demo"].path)
    assert table.encounters["died"].isna().sum() == 2
    assert table.encounters["apache"].count() > 1600
    assert table.demographics()["age"].max() == 91


def in_order(table):
    rows = table.rows.join(table.codes.drop(columns="description").rename(columns={"code": "name"}), "code")
    rows = rows.assign(encounter=table.encounters["encounter_id"].to_numpy()[rows["encounter"]]).drop(columns="code")
    return rows.sort_values(list(rows.columns), ignore_index=True)


@pytest.mark.parametrize("name", ["eicu-demo", "mimic-iii-demo", "mimic-iv-demo"])
def test_the_label_and_what_follows_the_cut_off_change_no_feature(data, built, name, tmp_path):
    early = wardround.encounters_build(data / name, tmp_path / "early", hours=24)
    tables = raw_tables(data / name)
    if name == "eicu-demo":
        stays = tables["patient"][1]
        stays["unitdischargestatus"] = "Expired"
        stays.loc[stays["unitdischargeoffset"].astype(int) > 1440, "unitdischargeoffset"] = "1441"
        for source, time, column in (
            ("diagnosis", "diagnosisoffset", "diagnosisstring"),
            ("treatment", "treatmentoffset", "treatmentstring"),
            ("medication", "drugstartoffset", "drughiclseqno"),
            ("lab", "labresultrevisedoffset", "labresult"),
        ):
            rows = tables[source][1]
            rows.loc[rows[time].astype(float) > 1440, column] = "7"
    else:
        stays = tables["admissions"][1]
        stays["hospital_expire_flag"] = "1"
        cut_off = (pd.to_datetime(stays["admittime"]) + pd.Timedelta(hours=24)).set_axis(stays["hadm_id"])
        for source in ("diagnoses_icd", "procedures_icd"):
            tables[source] = (tables[source][0], tables[source][1].head(1))
        for source, column in (("prescriptions", "drug"), ("labevents", "valuenum")):
            rows = tables[source][1]
            time = pd.to_datetime(rows.filter(["storetime", "charttime", "starttime", "startdate"]).iloc[:, 0])
            time += pd.Timedelta(hours=24 * ("startdate" in rows))
            rows.loc[time > rows["hadm_id"].map(cut_off), column] = "7"
    (tmp_path / "raw").mkdir()
    for file, rows in tables.values():
        rows.to_csv(tmp_path / "raw" / file.removesuffix(".gz"), index=False)
    changed = wardround.encounters_build(tmp_path / "raw", tmp_path / "changed", hours=24)
    pd.testing.assert_frame_equal(codes(changed)[FEATURES], codes(early)[FEATURES])
    assert codes(changed)["died"].all()
    assert early.attrition["removed"].sum() == DEMOS[name][0] - codes(early)["encounter_id"].nunique() > 0
    assert in_order(read_encounters(built[name].path).cut(24)).equals(in_order(read_encounters(early.path)))


def test_other_meds_codes_are_read_by_their_prefixes_and_joined_by_time(tmp_path):
    events = [
        (0, "IN"),
        (1, "DX/flu"),
        (5, "OUT"),
        (9, "DX/between"),
        (240, "IN"),
        (241, "DX/shock"),
        (250, "OUT"),
        (250, "MEDS_DEATH"),
    ]
    shard = pd.DataFrame(
        [(1, pd.Timestamp(2020, 1, 1) + pd.Timedelta(hours=h), code) for h, code in events],
        columns=["subject_id", "time", "code"],
    )
    (tmp_path / "meds/data").mkdir(parents=True)
    shard.to_parquet(tmp_path / "meds/data/0.parquet")
    with pytest.raises(WardroundError, match="meds_prefixes"):
        wardround.encounters_build(tmp_path / "meds", tmp_path / "out")
    prefixes = {"start": ["IN"], "end": ["OUT"], "diagnosis": ["DX/"]}
    table = codes(wardround.encounters_build(tmp_path / "meds", tmp_path / "out", meds_prefixes=prefixes))
    assert table[["encounter_id", "description", "hours", "died"]].to_numpy().tolist() == [
        [1, "flu", 1, 0],
        [2, "shock", 1, 1],
    ]


def test_a_missing_table_is_named(data, tmp_path):
    shutil.copytree(data / "eicu-demo", tmp_path / "raw", ignore=shutil.ignore_patterns("treatment*"))
    with pytest.raises(WardroundError, match=r"no table 'treatment'.*eICU"):
        wardround.encounters_build(tmp_path / "raw", tmp_path / "out")


def test_worded_results_are_read_from_comments_and_boilerplate_is_not(data, built):
    raw = pd.read_csv(data / "mimic-iv-demo/hosp/labevents.csv.gz", dtype=str).query("itemid == '51487'")
    negative = raw[raw["value"].fillna(raw["comments"]).str.startswith("NEG", na=False)]["hadm_id"].dropna().astype(int)
    labs = codes(built["mimic-iv-demo"]).query("kind == 'lab'")
    assert set(labs.query("code == '51487 = neg'")["encounter_id"]) >= set(negative)
    assert not labs["code"].str.contains("hold|unable|using this|___|done|<").any()
    assert (labs.query("code == '51003'")["value"] == 0.01).sum() > 20


def test_one_thing_has_one_code(data, built):
    raw = pd.read_csv(data / "eicu-demo/medication.csv.gz", dtype=str).dropna(subset=["drughiclseqno", "drugname"])
    named = codes(built["eicu-demo"]).query("system == 'name'")["code"].drop_duplicates()
    assert named.isin(raw["drugname"].str.lower()).sum() <= 1
    assert set(codes(built["mimic-iii-demo"]).query("code == '50821'")["unit"]) == {"mm Hg"}
    assert "MEDICATION//START//UNK" not in set(codes(built["mimic-iv-demo-meds"])["code"])


def test_a_result_that_is_only_text_has_the_texts_unit(data, built):
    raw = pd.read_csv(data / "eicu-demo/lab.csv.gz", dtype=str).query("labname == 'CRP' and labresult.isna()")
    texts = pd.to_numeric(raw.query("labmeasurenameinterface == 'mg/L'")["labresulttext"], errors="coerce")
    crp = codes(built["eicu-demo"]).query("code == 'CRP'")
    assert set(crp[crp["value"].isin(texts[texts > 100])]["unit"]) == {"mg/L"}


def rewritten(data, name, folder, **changes):
    folder.mkdir(exist_ok=True)
    for table, (file, rows) in raw_tables(data / name).items():
        changed = changes.get(table, lambda rows: rows[:2000])(rows) if table in ("labevents", *changes) else rows
        changed.to_csv(folder / file.removesuffix(".gz"), index=False)
    return folder


def test_icd_codes_that_lost_their_zeros_are_refused(data, tmp_path):
    raw = rewritten(data, "mimic-iii-demo", tmp_path, procedures_icd=lambda rows: rows.astype({"icd9_code": int}))
    with pytest.raises(WardroundError, match=r"PROCEDURES_ICD.csv: codes such as \d+ have lost their leading zeros"):
        wardround.encounters_build(raw, tmp_path / "out")
    pd.read_csv(raw / "PROCEDURES_ICD.csv")[:1].to_parquet(raw / "PROCEDURES_ICD.parquet")
    with pytest.raises(WardroundError, match="saved as numbers"):
        wardround.encounters_build(raw, tmp_path / "out")
    own = pd.DataFrame({"encounter_id": 1, "kind": "procedure", "system": "ICD-9", "code": [331, 9604]})
    assert wardround.check(own)["finding"].str.contains("lost their leading zeros").any()


def test_newborns_contradictions_and_repeats_are_left_out(data, tmp_path):
    def changed(rows):
        rows.loc[0, "admission_type"], rows.loc[1, "hospital_expire_flag"] = "NEWBORN", "0"
        return twice(rows)

    def twice(rows):
        return pd.concat([rows, rows])

    raw = rewritten(data, "mimic-iii-demo", tmp_path, admissions=changed, patients=twice)
    usual, kept = (wardround.encounters_build(raw, tmp_path / "out", **each) for each in ({}, {"newborns": True}))
    assert usual.attrition.set_index("rule")["removed"][1:].to_dict() == {"contradictory times": 1, "newborn": 1}
    assert kept.attrition["remaining"].iloc[-1] == 128


def test_meds_ids_may_use_all_64_bits(tmp_path):
    people = [2**63 - 1, 2**63 - 2, -(2**63) + 1]
    events = [(0, "HOSPITAL_ADMISSION"), (1, "DIAGNOSIS//flu"), (5, "HOSPITAL_DISCHARGE")]
    rows = [(person, pd.Timestamp(2020, 1, 1, hour), code, person) for person in people for hour, code in events]
    (tmp_path / "data").mkdir()
    pd.DataFrame(rows, columns=["subject_id", "time", "code", "hadm_id"]).to_parquet(tmp_path / "data/0.parquet")
    table = read_encounters(wardround.encounters_build(tmp_path, tmp_path / "out").path).encounters
    assert set(table["patient_id"].map(int)) == set(table["encounter_id"]) == set(people)
