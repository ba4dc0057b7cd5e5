"""Raw records that say more, or less, than their numbers do."""

import os

import pandas as pd
import pytest

import wardround
from tests.cohorts.handmade import HEART_RATE, LACTATE, PLATELETS, Database, at
from tests.tables import said

CREATININE = 50912


def test_a_repeated_row_counts_once_and_a_second_order_twice(tmp_path):
    mimic = Database()
    mimic.septic(1).fluid(3, 4, 500).drip(3, 4, 0.1).urine(3, 80)
    for table in ("inputevents", "outputevents"):
        mimic.rows[table] *= 2
    mimic.septic(2).fluid(3, 4, 500, orderid=1).fluid(3, 4, 500, orderid=2)
    steps, _ = mimic.cohort(tmp_path)
    assert steps.loc[(1, 0), ["fluid_ml", "vasopressor"]].tolist() == [500, 0.1]
    assert (steps.loc[(1, 1), "output_4h"], steps.loc[(2, 0), "fluid_ml"]) == (80, 1000)
    rows = pd.read_csv(tmp_path / "cohort/rows.csv")
    fates = rows.query("source == 'inputevents'").groupby("fate")["rows"].sum()
    assert fates.to_dict() == {
        "kept": 4,
        "repeats another row": 2,
    }


def test_a_result_beyond_its_assay_is_read_as_the_limit(tmp_path):
    mimic = Database()
    mimic.septic(1).lab(PLATELETS, 3, "<5").lab(LACTATE, 3, "LESS THAN 0.3").chart(225664, 3, ">500")
    mimic.septic(2).lab(PLATELETS, 3, "___", comments="<5*.  VERIFIED BY SMEAR.")
    mimic.septic(3).lab(PLATELETS, 3, "___", comments="Values <5 are checked.")
    steps = mimic.cohort(tmp_path)[0].xs(1, level="step")
    assert steps["platelets"].tolist() == [5, 5, 40]
    assert steps.loc[1, ["lactate", "glucose"]].tolist() == [0.4, 500]


def test_a_result_in_an_unknown_unit_is_left_out_and_named(tmp_path):
    mimic = Database()
    stay = mimic.septic().lab(LACTATE, 3, 2, valueuom="MMOL/L")
    for hour in range(3, 15):
        stay.lab(CREATININE, hour, 55, valueuom="mg/day")
    (steps, _), words = said(mimic.cohort, tmp_path)
    assert (steps["creatinine"].count(), steps["lactate"].max()) == (0, 2)
    assert "left out: Creatinine in 'mg/day' (12: unknown unit)" in words


@pytest.mark.parametrize("times", [{"dod": -24 * 900}, {"death": -5}, {"dod": 10, "left": 100}, {"left": -3}])
def test_a_stay_whose_times_contradict_each_other_is_left_out(tmp_path, times):
    mimic = Database()
    mimic.septic(1, **times)
    mimic.septic(2, dod=24 * 3)
    _, stays = mimic.cohort(tmp_path, outcome="90d")
    assert stays["reason"].tolist() == ["contradictory times", "included"]


def test_quarter_saline_counts_for_a_quarter(tmp_path):
    mimic = Database()
    mimic.septic().fluid(3, 4, 1000, item=225941)
    assert mimic.cohort(tmp_path)[0]["fluid_ml"].iloc[0] == 250


def test_a_carevue_amount_ran_before_it_was_charted_and_is_known_only_then(tmp_path):
    mimic = Database(mimic_iii=True)
    stay = mimic.septic()
    for hour, amount in ((22, 0), (23, 100), (25, 1000), (28, 30), (29, 7)):
        stay.carevue(30018, hour, amount=amount, amountuom="ml")
    steps = mimic.cohort(tmp_path)[0].loc[1][:2]
    assert steps["fluid_ml"].tolist() == [530, 7]
    assert steps["input_total"].tolist() == [100, 1100]


def test_a_vital_sign_can_count_from_when_it_was_stored(tmp_path):
    mimic = Database(mimic_iii=True)
    mimic.septic().chart(HEART_RATE, 23.5, 180)
    raw = mimic.write(tmp_path / "raw")
    for name in ("chartevents", "outputevents"):
        rows = pd.read_csv(raw / f"{name}.csv")
        rows.assign(storetime=rows["charttime"].replace(str(at(23.5)), str(at(24.5)))).to_csv(raw / f"{name}.csv")
    rates = [
        pd.read_parquet(wardround.sepsis_cohort(raw, tmp_path / "out", chart_time=time).path / "steps.parquet")[
            "heart_rate"
        ]
        for time in ("charttime", "storetime")
    ]
    assert [each[:2].tolist() for each in rates] == [[100, 80], [80, 100]]


def test_shorter_steps_follow_up_for_as_long(tmp_path):
    mimic = Database()
    mimic.septic(left=200)
    assert mimic.cohort(tmp_path, step_hours=1)[0]["fluid_ml"].count() == 80


def test_an_item_that_means_something_else_is_not_read_and_renumbering_is_refused(tmp_path):
    mimic = Database()
    mimic.septic().lab(LACTATE, 1, 25).drip(7, 8, 0.1)
    raw = mimic.write(tmp_path / "raw")
    (raw / "d_labitems.csv").write_text("itemid,label\n50813,Lipase\n51265,Platelet Count\n")
    (raw / "d_items.csv").write_text("itemid,label\n221906,Nitroglycerin\n")
    cohort = wardround.sepsis_cohort(raw, tmp_path / "out")
    steps = pd.read_parquet(cohort.path / "steps.parquet")
    assert (steps["lactate"].count(), steps["end_reason"].tolist()) == (0, ["unknown dose"] * 2)
    assert "d_labitems.csv calls item 50813 Lipase" in str(cohort.warnings)
    (raw / "d_labitems.csv").write_text("itemid,label\n59999,Specimen Type\n")
    with pytest.raises(wardround.WardroundError, match=r"lacks the items .*52033 \(Specimen Type\)"):
        wardround.sepsis_cohort(raw, tmp_path / "out")


def test_a_carevue_drip_that_goes_uncharted_is_unknown(tmp_path):
    mimic = Database(mimic_iii=True)
    mimic.septic(1).carevue(30120, 25, rate=0.1, rateuom="mcgkgmin").carevue(30120, 40, stopped="Stopped")
    mimic.septic(2).carevue(42802, 30, amount=6, amountuom="ml")
    steps = mimic.cohort(tmp_path)[0]
    assert steps["vasopressor"].fillna(-1).tolist() == [0.1, -1, 0, -1]


def test_a_readmission_follows_the_latest_end_though_admissions_overlap(tmp_path):
    mimic = Database()
    for stay, day in enumerate((0, 5, 70, 200), start=1):
        mimic.septic(stay, person=1, entered=24 * day, left=24 * day + 30)
    mimic.rows["admissions"][0]["dischtime"] = at(24 * 60)
    assert mimic.cohort(tmp_path)[0].xs(0, level="step")["readmission"].tolist() == [0, 1, 1, 0]


def test_a_file_that_is_edited_in_place_is_read_again(tmp_path):
    mimic = Database()
    mimic.septic().fluid(3, 4, 500)
    path = mimic.write(tmp_path / "raw") / "inputevents.csv"
    wardround.sepsis_cohort(tmp_path / "raw", tmp_path / "out")
    before = path.stat()
    path.write_text(path.read_text().replace("500", "700"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    out = wardround.sepsis_cohort(tmp_path / "raw", tmp_path / "out").path
    assert pd.read_parquet(out / "steps.parquet")["fluid_ml"].max() == 700
