"""Hand-worked doses. In MIMIC-IV, decisions fall at 02:01, 06:01, 10:01; in MIMIC-III at hours 24, 28, 32."""

import pytest

from tests.cohorts.handmade import Database

MINUTE = 1 / 60


def test_a_state_is_paired_with_the_next_windows_dose(tmp_path):
    mimic = Database()
    mimic.septic().fluid(3, 4, 500).drip(5, 7, 0.2)
    steps = mimic.cohort(tmp_path)[0].loc[1][:3]
    assert steps["fluid_ml"].tolist() == [500, 0, 0]
    assert steps["input_4h"].tolist() == [0, 500, 0]
    assert steps["input_total"].tolist() == [0, 500, 500]
    assert steps["vasopressor"].tolist() == [0.2, 0.2, 0]
    assert steps["vasopressor_rate"].tolist() == [0, 0.2, 0]
    assert steps["sofa"].tolist() == [3, 7, 7]


def test_windows_are_half_open_and_add_up_to_the_raw_total(tmp_path):
    mimic = Database()
    edge = 6 + MINUTE
    mimic.septic().fluid(edge, edge, 250).fluid(edge + 3, edge + 5, 1000)
    assert mimic.cohort(tmp_path)[0].loc[1, "fluid_ml"].dropna().tolist() == [0, 750, 500] + [0] * 8


def test_fluids_in_their_units_and_tonicity(tmp_path):
    mimic = Database()
    mimic.septic(1).fluid(3, 4, 1, unit="L")
    mimic.septic(2).fluid(3, 4, 100, item=220862)  # 25% albumin
    mimic.septic(3).fluid(3, 4, 1000, item=225159)  # half-normal saline
    mimic.septic(4).fluid(3, 4, 1000, statusdescription="Rewritten")
    assert mimic.cohort(tmp_path)[0].xs(0, level="step")["fluid_ml"].tolist() == [1000, 500, 500, 0]


def test_theatre_intake_enters_the_total_when_it_was_given(tmp_path):
    mimic = Database()
    mimic.septic().fluid(8, 8, 3000, item=226364)
    steps = mimic.cohort(tmp_path)[0].loc[1][:3]
    assert steps["input_total"].tolist() == [0, 0, 3000]
    assert steps["fluid_ml"].tolist() == [0, 0, 0]


def test_vasopressors_add_up_as_norepinephrine(tmp_path):
    mimic = Database()
    mimic.septic(1).drip(3, 5, 0.1).drip(4, 5, 2.4, item=222315, unit="units/hour").drip(4, 5, 1, item=221749)
    mimic.septic(2).drip(3, 4, 0.1).drip(4, 5, 0.15)
    mimic.septic(3).drip(3, 4, 10, unit="mcg/min", weight=50)
    mimic.septic(4).drip(3, 4, 5, item=221653)  # dobutamine
    assert mimic.cohort(tmp_path)[0].xs(0, level="step")["vasopressor"].tolist() == [0.3, 0.15, 0.2, 0]


def test_time_weighted_dose(tmp_path):
    mimic = Database()
    mimic.septic().drip(3, 4, 0.4)
    assert mimic.cohort(tmp_path, vasopressor_dose="mean")[0]["vasopressor"].iloc[0] == pytest.approx(0.1)


def test_carevue(tmp_path):
    mimic = Database(mimic_iii=True)
    stay = mimic.septic().chart(762, 1, 50).carevue(30018, 25, amount=500, amountuom="ml")
    stay.carevue(30047, 27, rate=10, rateuom="mcgmin").carevue(30047, 29, stopped="Stopped")
    stay.carevue(30051, 33, rate=2.4, rateuom="Umin")  # vasopressin by the hour, whatever the label says
    stay.carevue(30051, 35, stopped="D/C'd")
    steps = mimic.cohort(tmp_path)[0].loc[1][:4]
    assert steps["fluid_ml"].tolist() == [500, 0, 0, 0]
    assert steps["vasopressor"].tolist() == [0.2, 0.2, 0.1, 0]
