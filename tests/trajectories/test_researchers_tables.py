"""Categories, words, one row for each person, and a few unknowns."""

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import wardround
from tests.console.conftest import serving
from tests.shortcuts import blank_figures, brief_fits
from tests.tables import own_table, said, train_tiny
from wardround import OwnTable, WardroundError
from wardround.trajectories.reading import ForTrial, read_for_training, read_unchecked

RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "Admission": RNG.choice(["Elective", "Emergency", "Urgent"], 300),
        "Age": RNG.integers(20, 90, 300),
        "Drug": RNG.integers(0, 2, 300),
        "Died": RNG.integers(0, 2, 300),
    }
)


def read(table, **columns):
    return read_for_training(OwnTable(table, columns), ["DRUG"])


def in_source_order(trajectories, name):
    return trajectories.rows[name].sort_index().tolist()


def test_one_row_for_each_person_with_a_category():
    table = read(PEOPLE)
    assert table.features == ("age", "admission=Elective", "admission=Emergency", "admission=Urgent")
    assert (len(table.stays), table.step_hours, table.warnings) == (300, None, ())
    assert in_source_order(table, "admission=Urgent") == (PEOPLE["Admission"] == "Urgent").tolist()
    sloppy = PEOPLE["Admission"].mask(PEOPLE.index % 9 == 0, PEOPLE["Admission"].str.upper() + " ")
    for same in (sloppy, PEOPLE["Admission"].astype("category")):
        assert read(PEOPLE.assign(Admission=same)).fingerprint == table.fingerprint


@pytest.mark.parametrize("packing", ["gz", "xz", "bz2", "zip", "zst"])
def test_however_it_was_packed(tmp_path, packing):
    text, path = "Our ward\n" + PEOPLE.to_csv(index=False, sep=";"), tmp_path / f"people.csv.{packing}"
    if packing == "zst":
        with pa.CompressedOutputStream(str(path), "zstd") as file:
            file.write(text.encode())
    else:
        pd.Series(text.splitlines()).to_csv(path, index=False, header=False)
    assert read(path).fingerprint == read(PEOPLE).fingerprint
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(WardroundError, match="cannot be read"):
        read(path)


@pytest.mark.parametrize("name", ["patient_id", "Case No", "Fall"])
def test_rows_of_one_stay_are_not_taken_for_separate_people(name):
    with pytest.raises(WardroundError, match="--column stay_id=NAME"):
        read(PEOPLE.assign(**{name: PEOPLE.index * 7}).loc[PEOPLE.index.repeat(2)])


@pytest.mark.parametrize(
    ("no", "yes"),
    [("N", "Y"), ("no", "YES"), ("No RHC", "RHC"), ("Placebo", "Aspirin"), ("None", "Given"), ("control", "treated")],
)
def test_a_treatment_and_an_outcome_in_words(no, yes):
    worded = PEOPLE.assign(Drug=np.take([no, yes], PEOPLE["Drug"]), Died=np.take(["Alive", "Expired"], PEOPLE["Died"]))
    assert read(worded).fingerprint == read(PEOPLE).fingerprint


@pytest.mark.parametrize(
    ("ours", "theirs", "zero", "one"),
    [("drug", "Arm", "A", "B"), ("died", "Status", "A", "D"), ("died", "Survived", "Yes", "No"), ("died", "S", 1, 2)],
)
def test_ambiguous_words_have_a_way_out_of_one_flag(ours, theirs, zero, one):
    worded = PEOPLE.assign(**{theirs: np.take([zero, one], PEOPLE[ours.title()])}).drop(columns=ours.title())
    with pytest.raises(WardroundError, match=f"--column '{ours}={theirs}:A,B'"):
        read(worded, **{ours: theirs})
    assert read(worded, **{ours: f"{theirs}:{one}"}).fingerprint == read(PEOPLE).fingerprint


@pytest.mark.parametrize("name", ["Drug", "Died"])
@pytest.mark.parametrize("third", ["U", "C", "", "unknown"])
def test_a_few_unknowns_cost_their_rows(name, third):
    words = pd.Series(np.take(["N", "Y"], PEOPLE[name])).mask(PEOPLE.index < 5, third)
    table, warned = said(read, PEOPLE.assign(**{name: words}))
    assert in_source_order(table, name.lower()) == PEOPLE[name][5:].tolist()
    assert "5 of 300 stays (row 1, 2, 3, 4, 5)" in warned


@pytest.mark.parametrize("name", ["Drug", "Died"])
def test_blanks_that_may_mean_no_are_refused(name):
    with pytest.raises(WardroundError, match="Write 0"):
        read(PEOPLE.assign(**{name: PEOPLE[name].replace(0, np.nan)}))


def test_a_stay_closes_at_its_first_unknown_treatment_and_keeps_its_return():
    table = own_table()
    rows = table.index[table["stay_id"] == "case 0"]
    stay = read_for_training(table.assign(action=table["action"].mask(table.index == 2))).only("case 0").rows
    np.testing.assert_equal(stay["action"].to_numpy(), [*table["action"][:2], np.nan])
    assert stay["reward"].sum() == pytest.approx(table["reward"][rows].sum())
    assert stay["end_reason"].iloc[-1] == "unknown dose"


def test_text_that_is_no_category_is_never_dropped_in_silence():
    diagnoses = [f"dx {number % 70}" for number in range(300)]
    with pytest.raises(WardroundError, match=r"'diagnosis'.*over 50 values"):
        read(PEOPLE.assign(diagnosis=diagnoses))
    assert read_unchecked(PEOPLE.assign(diagnosis=diagnoses), ["drug"]).groups == ("diagnosis",)
    for spoilt in (PEOPLE["Age"].astype(str).mask(PEOPLE.index == 3, "old"), PEOPLE["Age"].astype(str) + " years"):
        with pytest.raises(WardroundError, match="is not a number"):
            read(PEOPLE.assign(Years=spoilt))
    table, warned = said(read, PEOPLE.assign(name=[f"Person {number}" for number in range(300)], seen="2020-01-31"))
    assert table.features == read(PEOPLE).features
    assert "not part of the state: name, seen" in warned
    pending = read(PEOPLE.assign(Age=PEOPLE["Age"].astype(str).mask(PEOPLE.index == 3, "not done")))
    np.testing.assert_equal(in_source_order(pending, "age"), PEOPLE["Age"].mask(PEOPLE.index == 3).tolist())


def test_numbered_hospitals_and_kinds_are_no_quantities():
    table = read(PEOPLE.assign(HOSPNUM=PEOPLE.index % 60, admission_source_id=PEOPLE.index % 2 + 4))
    assert in_source_order(table, "site") == (PEOPLE.index % 60).astype(str).tolist()
    assert table.categories["admission_source_id"] == ("4", "5")
    assert "hospnum" not in table.features


def test_the_phase_of_a_retrospective_cohort_is_no_state():
    assert not read_for_training(own_table().assign(phase="before onset")).categories


def test_a_models_levels_and_words_are_those_of_its_training_patients(tmp_path):
    table = PEOPLE.assign(
        Drug=np.take(["No RHC", "RHC"], PEOPLE["Drug"]), split=np.where(PEOPLE.index < 250, "train", "test")
    )
    table.loc[299, "Admission"] = "Transfer"
    policy = train_tiny(table, "bc", tmp_path, treatments=["Drug"])
    assert policy.encoding.categories == {"admission": ("Elective", "Emergency", "Urgent")}
    everyone = policy.probabilities(table)
    for row in (0, 1, 299):
        np.testing.assert_allclose(policy.probabilities(table.iloc[[row]])[0], everyone[row], atol=1e-6)
    one = table.iloc[[299]]
    np.testing.assert_array_equal(policy.probabilities(one), policy.probabilities(one.assign(Admission=None)))
    answers = {
        tuple(policy.probabilities(one.assign(Admission=level))[0]) for level in ("elective", "URGENT", "Urgent")
    }
    assert len(answers) == 2
    assert policy.read(one.assign(Drug="RHC")).rows["drug"].tolist() == [1]
    why = wardround.sepsis_explain(tmp_path, table, stay=1).variables.set_index("variable")["reading"]
    assert why.to_dict() == {"age": f"{table['Age'][0]} years", "admission": table["Admission"][0]}


def test_a_rollout_keeps_one_level_at_a_time(tmp_path):
    table = own_table(60)
    table["oxygen"] = np.random.default_rng(1).choice(["Air", "Mask", "Tube"], len(table))
    for kind in ("bc", "predictor"):
        train_tiny(table, kind, tmp_path / kind)
    rollouts = wardround.sepsis_rollout(tmp_path / "bc", tmp_path / "predictor", table, steps=3)
    assert (rollouts.filter(like="oxygen=").sum(axis=1) == 1).all()
    assert rollouts.query("horizon == 0")["oxygen"].tolist() == table.groupby("stay_id")["oxygen"].first().tolist()


@pytest.mark.parametrize(
    ("name", "treatment", "outcome", "later", "people", "treated", "deaths"),
    [
        (
            "ist",
            "RXASP",
            "FDEAD",
            "DASP14 CMPLASP CMPLHEP ID14 SET14D DIED TD OCCODE H14 ISC14 TRAN14",
            19435,
            9720,
            4369,
        ),
        ("rhc", "swang1", "dth30", "death t3d30", 5735, 2184, 1918),
        ("actg175", "treat", "cens", "offtrt cd420 cd496 r cd820 days arms", 2139, 1607, 521),
    ],
)
def test_published_trials_are_read_as_they_are(data, name, treatment, outcome, later, people, treated, deaths):
    own = OwnTable(data / "trials" / f"{name}.csv.gz", {"died": outcome}, later.split())
    rows = read_unchecked(own, [treatment], trial=ForTrial()).rows
    assert (len(rows), rows[treatment.lower()].sum(), rows["died"].sum()) == (people, treated, deaths)


def test_none_is_a_level_and_a_dash_is_no_unit(tmp_path):
    oxygen = np.resize(["None", "Mask", "NA", "Cánula", "Ca\N{COMBINING ACUTE ACCENT}nula"], len(PEOPLE))
    table = PEOPLE.assign(Oxygen=oxygen, Creatinine=88.4)
    units = pd.DataFrame([dict.fromkeys(table, "-") | {"Creatinine": "umol/L"}])
    pd.concat([units, table]).to_csv(tmp_path / "ward.csv", index=False)
    rows = read(tmp_path / "ward.csv").rows
    assert sorted(rows.filter(like="oxygen=").sum()) == [60, 60, 120]
    assert rows["oxygen=None"].isna().sum() == 60
    assert (rows["age"].sum(), rows["creatinine"].mean()) == pytest.approx((PEOPLE["Age"].sum(), 1), rel=1e-3)


@pytest.mark.parametrize("header", ["MRN", "patient_nbr", "NHS number"])
def test_a_record_number_keeps_a_person_on_one_side_of_the_split(header):
    table = own_table(60)
    table[header] = pd.factorize(table["stay_id"])[0] // 2 + 5000
    rows = read_for_training(table).rows
    assert (rows["patient_id"].nunique(), rows["stay_id"].nunique()) == (30, 60)


def test_a_dose_that_is_not_studied_is_a_confounder(tmp_path):
    pressor = PEOPLE.index % 2 * 0.2
    assert in_source_order(read(PEOPLE.assign(Vasopressor=pressor)), "vasopressor") == pressor.tolist()
    table = own_table().rename(columns={"action": "drug"}).assign(vasopressor=lambda rows: rows["step"] / 10)
    policy = train_tiny(table, "bc", tmp_path, treatments=["drug"])
    assert "vasopressor" not in policy.columns
    before = in_source_order(policy.read(table), "previous_vasopressor")
    np.testing.assert_allclose(before, (table["step"] - 1).where(table["step"] > 0) / 10)


def test_irregular_times_give_no_steps_length():
    table = own_table().drop(columns="step")
    hours = pd.Series(np.random.default_rng(0).choice([1, 2, 6, 12], len(table))).cumsum()
    assert read_for_training(table.assign(**{"Time (h)": hours})).step_hours is None
    assert read_for_training(table.assign(**{"Time (min)": 90 * table.index})).step_hours == 1.5


def test_the_console_takes_a_category_as_text(tmp_path):
    table = own_table(90).assign(age=lambda rows: np.take(["18-40", "41+"], pd.factorize(rows["stay_id"])[0] % 2))
    with blank_figures(), brief_fits():
        study = wardround.sepsis_study(table, tmp_path, preset="quick", models=["bc"], max_updates=2, width=8, jobs=1)
    new = table[table["stay_id"] == "case 1"].drop(columns="reward")
    with serving(tmp_path) as address, httpx.Client(base_url=f"{address}/api/sepsis/", trust_env=False) as client:
        tables = client.post("upload", params={"name": "new.csv"}, content=new.to_csv(index=False)).json()["tables"]
        answer = client.post("recommendation", json={"stay": "new", "table": tables["case 1"]}).json()
        chart = client.post("chart", json={"stay": "case 1"}).json()
    assert answer["probabilities"] == pytest.approx(wardround.load(study.models["bc"]).probabilities(new)[-1], abs=1e-5)
    assert [name for name in chart["values"] if name.startswith("age")] == ["age=41+"]


def test_codes_and_remarks_under_our_names_stay_in_the_state():
    theirs = {"glucose": PEOPLE.index % 2, "Weight (dry)": PEOPLE["Age"], "visit_no": (PEOPLE.index % 3).astype(str)}
    table, warned = said(read, PEOPLE.assign(**theirs))
    assert [in_source_order(table, name) for name in ("glucose", "weight_(dry)", "visit_no")] == [
        values.tolist() for values in theirs.values()
    ]
    assert warned == ""
