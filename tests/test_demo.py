"""The demo's models, against what the synthetic hospital knows."""

import pandas as pd
import pytest

import wardround
from benchmarks import hospital


@pytest.fixture(scope="module")
def patients(demo):
    return pd.read_parquet(demo.path / "cohort" / "steps.parquet").query("split == 'test'").reset_index(drop=True)


@pytest.fixture(scope="module")
def medt(demo):
    return wardround.load(demo.path / "medt")


def test_it_ends_with_a_recommendation_that_is_labelled_synthetic(demo, visit):
    page = visit(demo.path / "explanation" / "explanation.html")
    assert page.inner_text(".answer").startswith("Recommendation for the next 4 hours: fluid")
    assert "synthetic patients" in page.inner_text("body")


def test_the_predictor_beats_no_change(demo, patients):
    errors = hospital.prediction_errors(wardround.load(demo.path / "predictor"), patients)
    assert errors["predictor"] < 0.6 * errors["no change"]


def test_a_lower_cardiovascular_goal_moves_the_dose_the_way_the_simulator_rewards(medt, patients):
    doses, outcomes = hospital.steered_doses(medt, patients), hospital.steered_outcomes(medt, 300, seed=5)
    assert doses["vasopressor, goal 0"] > doses["vasopressor, goal 9"]
    assert outcomes["score reached, goal 0"] < outcomes["score reached, goal 9"] - 0.5


def test_removing_what_ranks_highest_changes_more_than_removing_anything(medt, patients):
    shifts = hospital.deletion_shifts(medt, patients, 25)
    assert shifts["top inputs"] > 1.5 * shifts["random inputs"]
    assert shifts["top variables"] > 1.5 * shifts["random variables"]
