"""One bad cell, or a table as another program writes it."""

import numpy as np
import pandas as pd
import pytest

import wardround
from tests.encounters.made_up import ward
from tests.tables import own_table, said, train_tiny
from wardround import WardroundError
from wardround.encounters.reading import read_encounters
from wardround.trajectories.reading import read_for_training
from wardround.trajectories.scaling import Column, is_outlier

TABLE = own_table(80)


@pytest.mark.parametrize("slip", [1e7, -9999, 1e29])
def test_one_wild_cell_flattens_no_column(slip):
    clean = TABLE.assign(sugar=TABLE["sugar"] - 7)
    spoilt, words = said(read_for_training, clean.assign(sugar=clean["sugar"].mask(clean.index == 4, slip)))
    assert Column.fit(spoilt, "sugar").scale(clean["sugar"].to_numpy()).std() == pytest.approx(1, abs=0.01)
    assert "column 'sugar', row 5: a value is far beyond the rest" in words
    assert f"One is {slip:g}." in words


def test_a_long_tail_has_no_outlier():
    rng = np.random.default_rng(0)
    assert not any(is_outlier(rng.lognormal(0, 1.5, 2000) * (rng.random(2000) < share)).any() for share in (0.05, 1))


def test_a_measurement_beyond_a_limit_is_read_as_it():
    table = TABLE.astype({"sugar": str})
    table.loc[:1, "sugar"] = "<0.1", "> 12"
    assert read_for_training(table).only("case 0").values(["sugar"])[:2, 0].tolist() == [0.1, 12]
    codes = pd.DataFrame({"encounter_id": 1, "kind": "lab", "code": "troponin", "value": ["<0.1", "2"]})
    assert read_encounters(codes).rows["value"].tolist() == [0.1, 2]


@pytest.mark.parametrize("nothing", ["NA", "NULL", "#N/A"])
def test_a_word_for_nothing_is_nothing_in_any_column(nothing):
    codes = ward(30).assign(system=np.nan, unit=np.nan, site=np.nan, description=np.nan).replace({"sodium": "NA"})
    codes.loc[codes["kind"] == "procedure", "code"] = np.nan
    read = read_encounters(codes.astype(object).mask(codes.isna(), nothing))
    assert read.fingerprint == read_encounters(codes).fingerprint
    assert "NA" in set(read.codes.query("kind == 'lab'")["code"])


def test_sex_in_words(tmp_path):
    female = pd.factorize(TABLE["stay_id"])[0] % 2
    worded = TABLE.assign(Sex=np.take(["M", "Female"], female))
    assert read_for_training(worded).fingerprint == read_for_training(TABLE.assign(female=female)).fingerprint
    policy = train_tiny(TABLE.assign(female=female), "bc", tmp_path)
    np.testing.assert_array_equal(policy.probabilities(worded), policy.probabilities(TABLE.assign(female=female)))


@pytest.mark.parametrize("form", [None, "%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M"])
def test_times_give_the_steps(form):
    times = pd.Timestamp(2024, 1, 31, 20) + pd.to_timedelta(4 * TABLE["step"], "h")
    timed = TABLE.drop(columns="step").assign(time=times.dt.strftime(form) if form else times)
    read, words = said(read_for_training, timed.sample(frac=1, random_state=0))
    assert (read.step_hours, words) == (4, "")
    np.testing.assert_array_equal(read.values(["step", "sugar"]), read_for_training(TABLE).values(["step", "sugar"]))


def test_times_whose_order_is_in_doubt_are_refused():
    with pytest.raises(WardroundError, match="whether the day or the month comes first"):
        read_for_training(TABLE[:2].drop(columns="step").assign(time=["01/02/2024", "02/01/2024"]))


def test_our_own_recommendations_are_read_back_whatever_the_ids(tmp_path):
    table = TABLE.assign(stay_id=TABLE["stay_id"].str.replace("case ", "-a"))
    policy = train_tiny(table, "bc", tmp_path / "bc")
    wardround.sepsis_recommend(tmp_path / "bc", table, tmp_path / "doses.csv")
    assert "'-a1," in (tmp_path / "doses.csv").read_text()
    values = wardround.sepsis_evaluate(table, [policy, tmp_path / "doses.csv"]).estimates.groupby("policy")["value"]
    np.testing.assert_allclose(values.get_group("doses"), values.get_group("bc"), atol=1e-4)
