"""Nobody is scored by a model that learnt from them, and a user's split is never replaced."""

import shutil

import numpy as np
import pandas as pd
import pytest

import wardround
from tests.encounters.made_up import TINY, ward
from tests.shortcuts import brief_fits
from tests.tables import own_table, said, train_tiny, two_steps
from wardround import OwnTable, WardroundError
from wardround.encounters.reading import read_encounters
from wardround.encounters.split import HeldOut
from wardround.trajectories.reading import read_for_training

STAYS = own_table(200).assign(patient_id=lambda table: "p" + (pd.factorize(table["stay_id"])[0] // 2).astype(str))
CODES = ward(300)


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return train_tiny(STAYS, "bc", tmp_path_factory.mktemp("bc"))


@pytest.fixture(scope="module")
def risk(tmp_path_factory):
    return wardround.encounters_train(CODES, "mortality", "linear", tmp_path_factory.mktemp("risk"), **TINY).path


def test_the_same_seed_is_not_the_same_split(policy, risk, tmp_path):
    with pytest.raises(WardroundError, match="may have seen the test patients"):
        wardround.sepsis_evaluate(STAYS.drop(columns="patient_id"), policy)
    with pytest.raises(WardroundError, match="may have seen the test patients"):
        wardround.sepsis_evaluate(STAYS, train_tiny(STAYS.drop(columns="patient_id"), "bc", tmp_path))
    with pytest.raises(WardroundError, match="may have met the test people"):
        wardround.encounters_evaluate(CODES.drop(columns="patient_id"), risk)


OVERLAPS = {
    "less one stay": lambda table: table[table["stay_id"] != "case 0"],
    "under other ids": lambda table: table.assign(stay_id="x" + table["stay_id"], patient_id="x" + table["patient_id"]),
    "with other values": lambda table: table.assign(sugar=table["sugar"] + 0.5),
    "in another form": lambda table: table.assign(stay_id="x" + table["stay_id"], sugar=table["sugar"] + 0.5),
}


@pytest.mark.parametrize("change", OVERLAPS)
@brief_fits()
def test_external_data_is_scored_without_those_whom_the_model_met(policy, change, tmp_path):
    table = read_for_training(STAYS)
    strangers = table.rows["stay_id"][table.splits(0) == "test"]
    other = OVERLAPS[change](STAYS)
    evaluation = wardround.sepsis_evaluate(other, policy, tmp_path, external=True)
    assert evaluation.facts["stays"] == other["stay_id"].str.removeprefix("x").drop_duplicates().isin(strangers).sum()
    assert "are of people whom a model learnt from, and are not scored" in (tmp_path / "report.html").read_text()


def test_external_encounters_too(risk):
    table = read_encounters(CODES)
    scores, words = said(wardround.encounters_evaluate, CODES[CODES["encounter_id"] > 3], risk, external=True)
    assert scores.scores["encounters"].max() == (table.splits(0) == "test")[3:].sum()
    assert "are not scored" in words


def test_other_people_who_are_numbered_alike_are_all_scored(policy, risk, tmp_path):
    scores, words = said(wardround.encounters_evaluate, ward(300, seed=1), risk, external=True)
    assert (scores.scores["encounters"].max(), words) == (300, "")
    few_states = train_tiny(two_steps(400), "bc", tmp_path)
    for model, other in ((policy, own_table(200, seed=1)), (few_states, two_steps(200, seed=1))):
        evaluation, words = said(wardround.sepsis_evaluate, other, model, external=True)
        assert evaluation.facts["stays"] == 200
        assert "learnt from" not in words


@brief_fits()
def test_one_mimic_does_not_validate_the_other(data, tmp_path):
    third, fourth = (
        wardround.sepsis_cohort(data / name, tmp_path / name).path for name in ("mimic-iii-demo", "mimic-iv-demo")
    )
    evaluation = wardround.sepsis_evaluate(third, train_tiny(fourth, "bc", tmp_path / "bc"), external=True)
    assert "share the patients of 2008 to 2012" in " ".join(evaluation.warnings)


def test_a_subject_whom_the_meds_split_omits_is_left_out(data, tmp_path):
    raw = shutil.copytree(data / "mimic-iv-demo-meds", tmp_path / "raw", copy_function=shutil.copyfile)
    theirs = pd.read_parquet(path := raw / "metadata/subject_splits.parquet")
    theirs[1:].to_parquet(path)
    built = wardround.encounters_build(raw, tmp_path / "out")
    ours = pd.read_parquet(built.path / "codes.parquet").groupby("patient_id")["split"].first()
    expected = theirs[1:].set_index("subject_id")["split"].replace({"tuning": "validation", "held_out": "test"})
    assert ours.to_dict() == expected.to_dict()
    assert "none of train, tuning and held_out" in (built.path / "warnings.txt").read_text()
    pd.concat([theirs, theirs[:1].assign(split="held_out")]).to_parquet(path)
    with pytest.raises(WardroundError, match="in two splits"):
        wardround.encounters_build(raw, tmp_path / "out")


def test_held_out_sites_send_no_test_person_to_training():
    table = read_encounters(CODES.assign(split=np.where(CODES["patient_id"].str.endswith("7"), "Held-out", "train")))
    assert set(table.splits(None, HeldOut(["site 0"]))[table.encounters["split"] == "test"]) == {""}


@pytest.mark.parametrize(("table", "read"), [(STAYS, read_for_training), (CODES, read_encounters)])
def test_the_person_under_another_name(table, read):
    renamed, words = said(read, table.rename(columns={"patient_id": "Subject ID"}))
    assert (renamed.fingerprint, words) == (read(table).fingerprint, "")
    assert "--column split=set" in str(wardround.check(table.assign(set="train"))["finding"].tolist())
    assert (
        read(OwnTable(table.rename(columns={"patient_id": "MRN"}), {"patient_id": "MRN"})).fingerprint
        == renamed.fingerprint
    )


@pytest.mark.parametrize("unknown", ["NA", "NULL", "#N/A", "unknown"])
def test_a_word_for_nobody_is_no_person(unknown):
    with pytest.raises(WardroundError, match=f"'patient_id'.*'{unknown}' is not an id"):
        read_for_training(STAYS.assign(patient_id=STAYS["patient_id"].mask(STAYS["patient_id"] < "p5", unknown)))


def test_a_number_for_nobody_is_warned_of():
    table = STAYS.assign(patient_id=STAYS["patient_id"].mask(STAYS["patient_id"] < "p5", "-1"))
    assert "If it stands for an unknown person" in said(read_for_training, table)[1]
