import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import wardround
from tests.tables import TINY, own_table, train_tiny
from wardround import WardroundError, WardroundWarning
from wardround.learning.batching import Windows
from wardround.policies.model import TrainingData
from wardround.policies.registry import find_learner, training_settings
from wardround.trajectories.reading import read_for_training


@pytest.mark.parametrize("name", ["mimic-iv-demo", "mimic-iii-demo"])
def test_from_a_real_demo_to_a_recommendation(data, tmp_path, name):
    with pytest.warns(WardroundWarning, match="too few"):
        wardround.sepsis_cohort(data / name, tmp_path / "cohort")
    with pytest.warns(WardroundWarning, match="too few to learn from"):
        wardround.sepsis_train(tmp_path / "cohort", "medt", tmp_path / "medt", preset="quick")
    recommendation = wardround.sepsis_recommend(tmp_path / "medt", tmp_path / "cohort")
    assert recommendation["stay_id"].nunique() > 50
    np.testing.assert_allclose(recommendation.filter(regex="^p_").sum(axis=1), 1)


@pytest.mark.parametrize("model", ["medt", "predictor"])
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_batchs_loss_is_its_stays_own_and_nothing_more(small_cohort, tmp_path, monkeypatch, model, preset):
    trained, table = train_tiny(small_cohort, model, tmp_path, preset=preset), read_for_training(small_cohort)
    stays = trained.rows_to_learn(table)
    stays = stays[stays.length > 0]
    monkeypatch.setattr(trained, "descend", lambda part, loss, *_: loss)
    loss = trained.fit(TrainingData(table, stays, stays), None).history
    with torch.no_grad():
        together = loss(stays)
        alone = np.sum([loss(Windows(stays.first[[n]], stays.length[[n]])) for n in range(len(stays))], axis=0)
    assert len(set(stays.length)) > 3
    np.testing.assert_allclose(together, alone, rtol=1e-4)
    if model == "medt":
        assert together[1] == table.rows["fluid_ml"].count()


def test_training_stops_early_and_keeps_its_best_epoch(tmp_path):
    settings = TINY | {"max_updates": None, "epochs": 200, "patience": 3, "learning_rate": 0.01}
    table = own_table()
    table["split"] = np.where(table["stay_id"] < "case 2", "validation", "train")
    trained = wardround.sepsis_train(table, "bc", tmp_path, **settings)
    assert len(trained.history) == trained.history["validation_loss"].argmin() + 4
    held_out = table[table["split"] == "validation"]
    probabilities = wardround.load(tmp_path).probabilities(held_out)[np.arange(len(held_out)), held_out["action"]]
    assert -np.log(probabilities).mean() == pytest.approx(trained.history["validation_loss"].min(), abs=1e-5)


def test_the_paper_preset_is_the_published_network(small_cohort, tmp_path):
    wardround.sepsis_train(small_cohort, "medt", tmp_path, preset="paper", max_updates=1, batch_size=4)
    policy = wardround.load(tmp_path)
    settings = policy.card.settings
    assert (settings.layers, settings.heads, settings.width, settings.context) == (6, 8, 128, 20)
    assert (len(policy.network.tokens), len(policy.encoding.state)) == (10, 45)


def test_flags_override_a_file_which_overrides_the_preset(small_cohort, tmp_path):
    (config := tmp_path / "settings.toml").write_text("layers = 1\nwidth = 32\nfluid-edges = [500, 1000, 2000]")
    wardround.sepsis_train(small_cohort, "bc", tmp_path / "bc", preset="quick", config=config, width=8, max_updates=1)
    card = wardround.load(tmp_path / "bc").card
    assert (card.settings.layers, card.settings.width, card.settings.patience) == (1, 8, 4)
    assert card.encoding.action_space.treatments["fluid"].edges == (500, 1000, 2000)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"widht": 8}, "'widht' does not exist"),
        ({"width": 9}, "multiple of heads"),
        ({"fluid_edges": (3, 2, 1)}, "rising doses"),
        ({"device": "tpu"}, "no device 'tpu'"),
    ],
)
def test_wrong_settings(small_cohort, tmp_path, setting, message):
    with pytest.raises(WardroundError, match=message):
        train_tiny(small_cohort, "bc", tmp_path, **setting)


def test_a_model_that_holds_patient_rows_says_so(small_cohort, tmp_path):
    with pytest.warns(WardroundWarning, match="rows of training patients"):
        assert train_tiny(small_cohort, "bc", tmp_path, imputation="neighbours").card.holds_patient_rows
    assert train_tiny(small_cohort, "bc", tmp_path).donors is None


def test_one_stay_is_a_warning_not_a_crash(tmp_path):
    table = own_table(stays=1).assign(split="train")
    with pytest.warns(WardroundWarning, match="No stay can validate"):
        assert len(train_tiny(table, "medt", tmp_path).probabilities(table)) == len(table)


def test_a_damaged_or_newer_model_is_refused(tmp_path):
    train_tiny(own_table(), "bc", tmp_path)
    (tmp_path / "arrays.safetensors").write_bytes(b"cut short")
    with pytest.raises(WardroundError, match="is damaged"):
        wardround.load(tmp_path)
    manifest = tmp_path / "wardround.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(WardroundError, match="Upgrade wardround"):
        wardround.load(tmp_path)


def test_training_from_parquet_needs_no_duckdb(small_cohort, tmp_path):
    program = "import sys; sys.modules['duckdb'] = None; from wardround.cli import main; main()"
    arguments = [
        "sepsis",
        "train",
        small_cohort / "steps.parquet",
        "--model=medt",
        "--max-updates=1",
        "--out",
        tmp_path,
    ]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True)
    assert wardround.load(tmp_path).card.model == "medt"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="No GPU.")
def test_a_gpus_model_gives_the_same_answers_on_a_cpu(small_cohort, tmp_path):
    train_tiny(small_cohort, "medt", tmp_path, device="cuda")
    on_gpu, on_cpu = (wardround.load(tmp_path, device=name).probabilities(small_cohort) for name in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="No GPU.")
@pytest.mark.parametrize("model", ["medt", "guided", "cql"])
def test_a_gpu_trains_the_same_model_twice(small_cohort, model, tmp_path):
    first, second = (train_tiny(small_cohort, model, tmp_path / name, device="cuda") for name in "ab")
    np.testing.assert_array_equal(first.probabilities(small_cohort), second.probabilities(small_cohort))


@pytest.mark.parametrize(
    ("given", "epochs"), [({}, 20), ({"batch_size": 4}, 7), ({"batch_size": 1}, 5), ({"epochs": 3}, 3)]
)
def test_the_quick_preset_takes_enough_epochs_for_its_updates(given, epochs):
    settings = training_settings(learner := find_learner("bc"), "quick", given)
    assert learner.sized(settings, read_for_training(own_table(100))).epochs == epochs
