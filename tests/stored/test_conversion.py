import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import wardround
from tests.shortcuts import blank_figures, brief_fits
from tests.stored.make import TINY
from tests.stored.test_formats import unpacked
from wardround import WardroundError
from wardround.encounters.reading import read_encounters
from wardround.files.folders import read_manifest
from wardround.files.formats import convert_model
from wardround.learning.folders import POLICY_MODEL

UNLISTED = "without a list of whom it learnt from"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return unpacked("format-1-8c8e7e9", tmp_path_factory.mktemp("format-1"))


def test_a_converted_critic_gives_the_values_of_format_1s_formula(root):
    """The stored critics are too tiny to sway a policy, so this one gets random weights and more fine waves."""
    folder, rng = root / "sepsis/models/guided-seed0", np.random.default_rng(0)
    arrays = {name: array.numpy() for name, array in load_file(folder / "arrays.safetensors").items()}
    width = len(arrays["critic.frequencies"])
    frequencies = arrays["critic.frequencies"] = rng.normal(size=(width, 96 + 7))
    weights = arrays["critic.weights"] = rng.normal(size=(25, 1 + width + 2 * (96 + 7) + 1))
    convert_model(read_manifest(folder, POLICY_MODEL, ""), arrays)
    model = wardround.load(folder)
    model.load_arrays({name: torch.tensor(array) for name, array in arrays.items() if "roster" not in name})

    table, critic = model.read(root / "sepsis/cohort"), model.network.critic
    history = critic.reader(model.steps(table), table.stays)
    with torch.no_grad():
        features = critic.features(history)
    state = history.state.numpy()
    columns = [np.ones((len(state), 1)), state / np.sqrt(width)]
    for angles in np.hsplit(state @ frequencies, [96]):
        columns.append(np.hstack([np.cos(angles), np.sin(angles)]) / np.sqrt(angles.shape[1]))
    expected = np.hstack(columns) @ weights[:, :-1].T + features.relative_propensity.numpy() * weights[:, -1]
    np.testing.assert_allclose(critic.values(features), expected, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"external": True}])
def test_a_policy_without_a_roster_is_not_scored_on_a_table_that_may_hold_its_people(root, options):
    steps = pd.read_parquet(root / "sepsis/cohort/steps.parquet")
    renumbered = steps.assign(patient_id="other " + steps["patient_id"].astype(str))
    swapped = steps.assign(split=steps["split"].astype(str).replace({"train": "test", "test": "train"}))
    for table in (renumbered, swapped):
        with pytest.raises(WardroundError, match=UNLISTED):
            wardround.sepsis_evaluate(table, root / "sepsis/models/cql-seed0", **options)


def test_nor_in_other_folds_of_its_own_cohort(root):
    with pytest.raises(WardroundError, match=UNLISTED):
        wardround.sepsis_evaluate(root / "sepsis/cohort", root / "sepsis/models/cql-seed0", folds=2)


@blank_figures()
@brief_fits()
def test_what_is_fine_tuned_from_a_model_without_a_roster_inherits_the_doubt(root, tmp_path):
    codes, first = root / "encounters/encounters", root / "encounters/models/medications/gct-repeat0-fold0"
    with pytest.raises(WardroundError, match=UNLISTED):
        wardround.encounters_train(codes, "mortality", "gct", tmp_path / "no", pretrained=first, split_seed=1, **TINY)
    wardround.encounters_train(codes, "mortality", "gct", tmp_path / "later", pretrained=first, **TINY)
    assert len(wardround.encounters_evaluate(codes, tmp_path / "later").scores)
    plain = read_encounters(codes).plain().iloc[::2]
    for model in (first, tmp_path / "later"):
        with pytest.raises(WardroundError, match=UNLISTED):
            wardround.encounters_evaluate(
                plain.assign(patient_id=plain["encounter_id"], split="test"), model, external=True
            )
