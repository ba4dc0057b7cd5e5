import numpy as np
import pandas as pd
import pytest

import wardround
from tests.tables import train_tiny

SETTINGS = {"max_updates": None, "epochs": 8, "learning_rate": 0.02}
START = pd.DataFrame({"stay_id": [1], "step": 0, "place": 0})


def detour(bold):
    """Action 0 earns 0.3 at once. Action 1, taken with chance `bold`, leads to a choice between 1 and -1."""
    rng, rows = np.random.default_rng(0), []
    for stay in range(1200):
        first, second = int(rng.random() < bold), rng.integers(2)
        rows.append((stay, 0, 0, first, 0.3 * (1 - first)))
        if first:
            rows.append((stay, 1, 1, second, 1 - 2 * second))
    return pd.DataFrame(rows, columns=["stay_id", "step", "place", "action", "reward"])


@pytest.mark.parametrize("model", ["nfqi", "ddqn", "bcq", "cql"])
def test_a_reward_that_comes_later_is_carried_back(model, tmp_path):
    probabilities = train_tiny(detour(0.5), model, tmp_path, **SETTINGS).probabilities(START)
    assert probabilities[0, 1] == pytest.approx(0.99 + 0.01 * 0.5, abs=0.002)


@pytest.mark.parametrize(
    ("model", "settings", "action"), [("ddqn", {}, 1), ("bcq", {}, 0), ("cql", {"cql_penalty": 1}, 0)]
)
def test_the_cautious_ones_avoid_what_the_clinicians_seldom_do(model, settings, action, tmp_path):
    assert train_tiny(detour(0.1), model, tmp_path, **SETTINGS, **settings).probabilities(START).argmax() == action


def test_there_is_no_attention_to_explain(tmp_path):
    train_tiny(detour(0.5), "cql", tmp_path)
    with pytest.raises(wardround.WardroundError, match="no attention"):
        wardround.sepsis_explain(tmp_path, START, stay=1)
