"""Hand-worked states. Decisions fall at 02:01, 06:01, 10:01 and so on."""

import numpy as np
import pytest

from tests.cohorts.handmade import HEART_RATE, LACTATE, Database


@pytest.fixture
def mimic():
    return Database()


def test_units_and_items_that_earlier_pipelines_lost(mimic, tmp_path):
    stay = mimic.septic()
    stay.chart(223761, 1, 102.2).chart(223762, 5, 98.6)  # Fahrenheit, the second under the Celsius item
    stay.chart(223835, 1, 40).chart(223835, 5, 0.5).chart(223835, 9, 4)  # percent, fraction, a misplaced flow
    stay.chart(220050, 1.5, 90).chart(220051, 1, 50).chart(220180, 2, 60)
    stay.chart(226531, 1, 220.46).coma(1, 3, 5, 4).lab(51464, 1, 9)  # pounds; a dipstick's bilirubin
    steps = mimic.cohort(tmp_path)[0].loc[1]
    assert steps["temperature"][:2].tolist() == [39.0, 37.0]
    assert steps["fio2"][:3].tolist() == [0.4, 0.5, 0.5]
    assert steps.loc[0, ["systolic_bp", "diastolic_bp", "gcs"]].tolist() == [110, 55, 12]
    assert steps["weight"][0] == pytest.approx(100, abs=0.01)
    assert steps["bilirubin"].isna().all()


def test_a_lab_counts_from_when_it_was_reported(mimic, tmp_path):
    mimic.septic().lab(LACTATE, 5, 4.0, reported=7)
    steps = mimic.cohort(tmp_path)[0].loc[1]
    np.testing.assert_equal(steps["lactate"][:4].tolist(), [np.nan, np.nan, 4, 4])
    assert steps["measured_lactate"][:4].tolist() == [False, False, True, False]


def test_a_value_is_held_forward_for_a_while_and_within_its_stay(mimic, tmp_path):
    mimic.septic(1).chart(220277, 5, 91)
    mimic.septic(2)
    steps, _ = mimic.cohort(tmp_path)
    np.testing.assert_equal(steps.loc[1, "spo2"][:4].tolist(), [np.nan, 91, 91, np.nan])
    assert steps.loc[2, "spo2"].isna().all()


def test_implausible_values_are_left_out_and_counted(mimic, tmp_path):
    mimic.septic().chart(HEART_RATE, 1.5, 999).chart(HEART_RATE, 1.6, 0)
    assert mimic.cohort(tmp_path)[0]["heart_rate"].eq(80).all()
    assert "Heart Rate,,implausible value,2" in (tmp_path / "cohort" / "rows.csv").read_text()


def test_only_arterial_gases_count(mimic, tmp_path):
    stay = mimic.septic().chart(223835, 1, 50)
    stay.lab(50821, 1, 100).lab(52033, 1, "ART.").lab(50821, 1.5, 40).lab(52033, 1.5, "VEN.")
    assert mimic.cohort(tmp_path)[0].loc[(1, 0), ["pao2", "pao2_fio2"]].tolist() == [100, 200]


@pytest.mark.parametrize(("rule", "total"), [("carry", 13), ("normal", 15), ("lowest", 4)])
def test_coma_scale_while_intubated(mimic, tmp_path, rule, total):
    mimic.septic().coma(1, 3, 6, 4).coma(5, 1, 2, "No Response-ETT")
    assert mimic.cohort(tmp_path, intubated_gcs=rule)[0].loc[1, "gcs"][:2].tolist() == [13, total]


def test_sofa_takes_every_organs_highest_band(mimic, tmp_path):
    stay = mimic.septic()  # platelets: 3
    stay.lab(50885, 3, 12).lab(50912, 3, 5).coma(3, 2, 4, 2)  # liver: 4, kidneys: 4, brain: 3
    stay.chart(220181, 3.5, 60).drip(3, 5, 0.2)  # circulation: 4, not the pressure's 1
    stay.chart(226732, 3, "Endotracheal tube").chart(223835, 3, 100).lab(50821, 4, 150).lab(52033, 4, "ART.")  # 3
    assert mimic.cohort(tmp_path)[0].loc[1, "sofa"][:2].tolist() == [3, 21]


def test_healthy_urine_earns_no_points_and_none_charted_is_unknown(mimic, tmp_path):
    healthy, failing, _ = (mimic.septic(stay) for stay in (1, 2, 3))
    for hour in range(1, 48):
        healthy.urine(hour, 100)
        failing.urine(hour, 10)
    later = mimic.cohort(tmp_path)[0].xs(7, level="step")
    np.testing.assert_equal(later["output_4h"].tolist(), [400, 40, np.nan])
    assert later["acuity_cardiovascular"].tolist() == [0, 11, 0]


def test_irrigant_is_not_urine_and_urine_before_the_icu_is_in_the_total(mimic, tmp_path):
    mimic.septic().urine(1, 300, item=226633).urine(3, 1000, item=227488).urine(4, 1200, item=227489)
    assert mimic.cohort(tmp_path)[0].loc[(1, 1), ["output_4h", "output_total"]].tolist() == [200, 500]


def test_ventilation_ends_when_another_device_is_charted(mimic, tmp_path):
    mimic.septic().chart(226732, 3, "Bipap mask ").chart(226732, 11, "Nasal cannula")
    assert mimic.cohort(tmp_path)[0].loc[1, "ventilated"][:4].tolist() == [0, 1, 1, 0]


def test_mimic_iii_hides_ages_over_89_and_marks_errors(tmp_path):
    mimic = Database(mimic_iii=True)
    mimic.septic(age=300).chart(211, 23.5, 200, error=1)
    assert mimic.cohort(tmp_path)[0].loc[(1, 0), ["age", "heart_rate"]].tolist() == [91.4, 80]
