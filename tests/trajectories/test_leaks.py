"""What came after a decision stops the work. What was known before it does not."""

import numpy as np
import pandas as pd
import pytest

import wardround
from tests.tables import said
from wardround import OwnTable, WardroundError
from wardround.trajectories.reading import read_for_training

RNG = np.random.default_rng(0)
SEVERITY = RNG.normal(size=1500)
DAY_OF_DEATH = RNG.exponential(250 * np.exp(-SEVERITY))
DIED = DAY_OF_DEATH < 90
PEOPLE = pd.DataFrame({"severity": SEVERITY, "action": RNG.integers(0, 2, 1500), "died": DIED})

LATER = {
    "y28": DAY_OF_DEATH < 28,
    "y365": DAY_OF_DEATH < 365,
    "days": np.minimum(DAY_OF_DEATH, 28).round(),
    "when": np.where(DAY_OF_DEATH < 28, DAY_OF_DEATH, np.nan),
    "went_to": np.where(DAY_OF_DEATH < 28, "Morgue", RNG.choice(["Home", "Rehab"], 1500)),
    "icu_los": RNG.exponential(5, 1500),
    "arm": PEOPLE["action"] * 2,
}
EARLIER = {
    "predicted_mortality": 1 / (1 + np.exp(-SEVERITY)),
    "shock": SEVERITY > 1,
    "pre_icu_los": RNG.exponential(2, 1500),
    "comfort_care": DAY_OF_DEATH < 10,
    "expired_tidal_volume": RNG.normal(450, 50, 1500),
    "los_before_icu": RNG.exponential(2, 1500),
    "studied": RNG.random(1500) < 0.5,
}


@pytest.mark.parametrize("name", LATER)
def test_a_column_from_after_the_decision_is_refused(name):
    table = PEOPLE.assign(**{name: LATER[name]})
    with pytest.raises(WardroundError, match=f"column '{name}'.*--ignore {name}"):
        read_for_training(table)
    assert read_for_training(OwnTable(table, ignore=[name])).features == ("severity",)
    assert len(read_for_training(OwnTable(table, {f"known_{name}": name})).features) > 1


def test_a_confounder_is_kept_without_a_word():
    table, words = said(read_for_training, PEOPLE.assign(**EARLIER))
    assert (set(table.features), words) == ({"severity", *EARLIER}, "")


def test_a_grave_sign_that_all_of_a_few_deaths_share_is_no_leak():
    table = PEOPLE[:300].assign(ventilated_at_entry=np.arange(300) < 50, died=np.arange(300) < 11)
    assert "ventilated_at_entry" in read_for_training(table).features


def test_a_rate_that_is_kept_up_is_no_leak():
    is_changed = RNG.random((300, 8)) < 0.03
    is_changed[:, 0] = True
    rates = pd.DataFrame(np.where(is_changed, RNG.choice([0, 0.05, 0.1, 0.3], (300, 8)), np.nan)).ffill(axis=1)
    table = pd.DataFrame(
        {
            "stay_id": np.repeat(np.arange(300), 7),
            "step": np.tile(np.arange(7), 300),
            "vasopressor_rate": rates.to_numpy()[:, :-1].ravel(),
            "vasopressor": rates.to_numpy()[:, 1:].ravel(),
            "died": np.repeat(DIED[:300], 7),
        }
    )
    assert wardround.check(table, treatments=["vasopressor"]).empty
