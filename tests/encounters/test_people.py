"""Whom a model may be scored on, and which of a person's encounters came before another."""

import numpy as np
import pandas as pd
import pytest

import wardround
from tests.encounters.made_up import TINY, ward
from tests.shortcuts import blank_figures
from wardround import WardroundError
from wardround.encounters.reading import read_encounters
from wardround.encounters.rosters import overlap_with, roster_of
from wardround.encounters.split import HeldOut, by_person


def few_codes(people, visits, seed):
    """Five of 60 codes in each encounter, so that some strangers' are the same. The outcome is on the second."""
    rng, count = np.random.default_rng(seed), people * visits
    codes = rng.random((count, 60)).argsort()[:, :5]
    encounter = np.arange(count).repeat(5)
    outcome = np.where(np.arange(count) % visits == min(1, visits - 1), rng.random(count) < 0.3, np.nan)
    rows = {"encounter_id": encounter, "patient_id": encounter // visits, "outcome_relapse": outcome[encounter]}
    return pd.DataFrame(rows).assign(kind="diagnosis", code=[f"d{code}" for code in codes.ravel()])


def met_test_people(rows):
    table = read_encounters(rows)
    is_test = table.splits(0) == "test"
    return set(table.encounters["patient_id"][overlap_with(roster_of(table.take(~is_test)), table).perhaps & is_test])


@pytest.mark.parametrize(("people", "visits", "seed"), [(2000, 3, 1), (2000, 3, 2), (20_000, 1, 0)])
def test_strangers_whose_codes_are_equal_by_chance_are_strangers(people, visits, seed):
    assert met_test_people(few_codes(people, visits, seed)) == set()


@pytest.mark.parametrize("rows", [few_codes(2000, 3, 0), ward(300)], ids=["few codes", "results"])
def test_one_training_person_under_a_test_id_is_found(rows):
    rows = rows.astype({"patient_id": str})
    splits = by_person(rows, 0)
    copied, replaced = (rows["patient_id"][splits == name].iloc[0] for name in ("train", "test"))
    copy = rows[rows["patient_id"] == copied].assign(patient_id=replaced).eval("encounter_id = encounter_id + 100000")
    assert met_test_people(pd.concat([rows[rows["patient_id"] != replaced], copy])) == {replaced}


def test_a_record_number_that_repeats_identifies_the_person():
    rows = ward(90).assign(start=lambda rows: 200 * rows["encounter_id"])
    for options in ({}, {"labels": False, "history": True}):
        table = read_encounters(rows.rename(columns={"patient_id": "MRN"}), **options)
        pd.testing.assert_frame_equal(table.encounters, read_encounters(rows, **options).encounters)
        assert not table.warnings


def test_the_table_that_a_model_learnt_from_is_scored(tmp_path):
    rows = few_codes(2000, 3, 1)
    model = wardround.encounters_train(rows, "Relapse", "Linear", tmp_path / "model", max_updates=5).path
    scored = wardround.encounters_evaluate(rows, model).predictions
    assert set(scored["patient_id"].astype(int)) == set(rows["patient_id"][by_person(rows, 0) == "test"])
    renumbered = rows.eval("patient_id = patient_id + 5000").eval("encounter_id = encounter_id + 9000")
    with pytest.raises(WardroundError, match="may have met the test people"):
        wardround.encounters_evaluate(renumbered, model)


@blank_figures()
def test_data_that_shares_patients_is_not_called_external(tmp_path):
    rows, others = ward(200).assign(database="MIMIC-III"), ward(60, seed=1)
    model = wardround.encounters_train(rows, "mortality", "linear", tmp_path / "model", **TINY).path
    for table, is_external in (
        (others.assign(database="eICU"), True),
        (others.assign(database="MIMIC-IV"), False),
        (rows.drop(columns="database").assign(patient_id="x" + rows["patient_id"]), False),
    ):
        description = wardround.encounters_evaluate(table, model, external=True).description
        assert ("external" in description, "may share patients" in description) == (is_external, not is_external)


def history(*earlier, start="2020-01-20 12:00"):
    """Each earlier encounter is its start, its length, and the hour of its one code."""
    rows = pd.DataFrame([*earlier, (start, None, 1)], columns=["start", "stay_hours", "hours"])
    rows = rows.assign(encounter_id=rows.index, patient_id=1, kind="diagnosis", code=[f"d{n}" for n in rows.index])
    codes = read_encounters(rows).with_history().only(len(earlier)).plain().query("kind == 'demographic'")
    return codes.dropna(subset="value").set_index("code")["value"].to_dict()


def test_the_last_encounter_is_the_last_to_end():
    outer, inner = ("2020-01-01 12:00", 240, 1), ("2020-01-03 12:00", 24, 1)
    assert history(outer, inner) == {"d0": 9, "d1": 16, "count": 2, "latest": 9}


def test_an_encounter_with_only_a_date_may_have_begun_as_that_day_ended():
    assert history(("2020-01-19", 24, 1)) == {"count": 0}
    assert history(("2020-01-18", 24, 1))["count"] == 1


def test_an_encounter_with_no_end_gives_only_the_codes_that_were_surely_known():
    earlier = [("2020-01-10 12:00", None, hours) for hours in (5, 500, None)]
    assert history(*earlier).keys() == {"d0", "count", "latest"}


def test_a_split_by_time_trains_on_nothing_that_may_have_been_under_way():
    stays = [("2020-01-01", 24), ("2020-01-01", None), ("2020-01-09", 12), ("2020-01-11", 12)]
    rows = pd.DataFrame(stays, columns=["start", "stay_hours"]).assign(kind="", code="", split="train", site="North")
    table = read_encounters(rows.assign(encounter_id=rows.index))
    for sites in ((), ["NORTH"]):
        splits = table.splits(None, HeldOut(sites, pd.Timestamp("2020-01-10").date())).tolist()
        assert splits == ["" if sites else "train", "", "", "test"]
