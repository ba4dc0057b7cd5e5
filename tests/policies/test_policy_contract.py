"""What every policy promises, whatever it is made of."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wardround
from tests.tables import TINY, own_table, train_tiny

POLICIES = {
    "medt": ("medt", {}),
    "medt-short-context": ("medt", {"context": 4, "goal_rule": "ramp"}),
    "medt-paper": ("medt", {"preset": "paper", "context": 6}),
    "medt-neighbours": ("medt", {"imputation": "neighbours"}),
    "dt": ("dt", {}),
    "dt-paper": ("dt", {"preset": "paper"}),
    "bc": ("bc", {"precision": "bfloat16"}),
    "guided": ("guided", {"critic_features": 16}),
    "bcq": ("bcq", {}),
    "cql": ("cql", {}),
    "ddqn": ("ddqn", {"preset": "paper"}),
    "nfqi": ("nfqi", {}),
}
NOT_STATE = ["stay_id", "step", "patient_id", "split", "time", "end_reason", "died", "fluid_ml", "vasopressor"]
quick = settings(max_examples=4, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module", params=POLICIES)
def recipe(request):
    return POLICIES[request.param]


@pytest.fixture(scope="module")
def folder(recipe, small_cohort, tmp_path_factory):
    out = tmp_path_factory.mktemp("policy")
    train_tiny(small_cohort, recipe[0], out, **recipe[1])
    return out


@pytest.fixture(scope="module")
def policy(folder):
    return wardround.load(folder)


@pytest.fixture(scope="module")
def table(small_cohort):
    steps = pd.read_parquet(small_cohort / "steps.parquet")
    return steps[steps["stay_id"].isin(steps["stay_id"].unique()[:10])].reset_index(drop=True)


def test_a_distribution_for_every_row(policy, table):
    probabilities = policy.probabilities(table)
    assert probabilities.shape == (len(table), 25)
    assert probabilities.min() > 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@quick
@given(step=st.integers(0, 12), seed=st.integers(0, 99))
def test_nothing_from_a_decision_on_changes_it(policy, table, step, seed):
    rng, changed = np.random.default_rng(seed), table.copy()
    state = table.drop(columns=NOT_STATE).select_dtypes("float").columns
    is_later = table["step"] > step
    changed.loc[is_later, state] = table[state].to_numpy()[rng.integers(len(table), size=is_later.sum())]
    changed.loc[table["step"] >= step, ["fluid_ml", "vasopressor"]] = 4000, 2
    changed["died"] = 1 - table["died"]
    before, after = policy.probabilities(table), policy.probabilities(changed)
    np.testing.assert_allclose(after[~is_later], before[~is_later], atol=1e-6)
    assert np.abs(after - before)[is_later].max() > 1e-4

    awaiting = table[~is_later].drop(columns=["died", "end_reason"])
    awaiting.loc[awaiting["step"] == step, ["fluid_ml", "vasopressor"]] = np.nan
    np.testing.assert_allclose(policy.probabilities(awaiting), before[~is_later], atol=1e-6)


@quick
@given(seed=st.integers(0, 99))
def test_order_and_other_stays_change_nothing(policy, table, seed):
    some = table["stay_id"].drop_duplicates().sample(3, random_state=seed)
    shuffled = table[table["stay_id"].isin(some)].sample(frac=1, random_state=seed).iloc[:, ::-1]
    np.testing.assert_allclose(policy.probabilities(shuffled), policy.probabilities(table)[shuffled.index], atol=1e-6)


def test_test_patients_change_nothing_fitted_and_a_seed_repeats(recipe, folder, small_cohort, tmp_path):
    steps = pd.read_parquet(small_cohort / "steps.parquet")
    is_test = steps["split"] == "test"
    steps.loc[is_test, steps.select_dtypes("float").columns] *= 7
    steps.loc[is_test, "died"] = 1 - steps["died"]
    steps.loc[is_test, "heart_rate"] = np.nan
    again = train_tiny(steps, recipe[0], tmp_path / "again", **recipe[1])
    train_tiny(steps, recipe[0], tmp_path / "other", seed=1, **recipe[1])
    ours, same, other = (
        (each / "arrays.safetensors").read_bytes() for each in (folder, tmp_path / "again", tmp_path / "other")
    )
    assert is_test.any()
    assert same == ours != other
    assert again.card.encoding == wardround.load(folder).card.encoding
    assert set(again.roster.person) == set(wardround.load(tmp_path / "other").roster.person)


def test_any_features_actions_scores_and_lengths(recipe, tmp_path):
    table = own_table(longest=45)
    wardround.sepsis_train(table, recipe[0], tmp_path / "model", **(TINY | recipe[1]))
    recommendation = wardround.sepsis_recommend(tmp_path / "model", table.drop(columns="reward"))
    assert recommendation[["stay_id", "step"]].to_numpy().tolist() == table[["stay_id", "step"]].to_numpy().tolist()
    assert recommendation["action"].tolist() == recommendation[["p_0", "p_1", "p_2"]].to_numpy().argmax(axis=1).tolist()
