"""Oberst and Sontag's sepsis simulator (2019), with their later correction of the glucose drift.

Action = 4 x antibiotics + 2 x ventilation + vasopressor. Three abnormal vital signs are death (-1); none, off all
treatment, is discharge (+1). Given the treatments, each sign moves on its own.
"""

from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from wardround.arrays import Floats
from wardround.simulators.tabular import TabularSimulator

_NORMAL = {"heart_rate": 1, "pressure": 1, "oxygen": 1, "glucose": 2}
_LEVELS = {"diabetic": 2, "heart_rate": 3, "pressure": 3, "oxygen": 2, "glucose": 5}
_DIABETIC_SHARE = 0.2
_FIRST_GLUCOSE = ((0.05, 0.15, 0.6, 0.15, 0.05), (0.01, 0.05, 0.15, 0.6, 0.19))


class _Treatment(NamedTuple):
    on_antibiotics: int
    on_vasopressor: int
    on_ventilation: int


def _moves(levels: int, probabilities: dict[tuple[int, int], float]) -> Floats:
    """A transition matrix from its (from, to) probabilities. The rest stays put."""
    matrix = np.zeros((levels, levels))
    for move, probability in probabilities.items():
        matrix[move] = probability
    np.fill_diagonal(matrix, 1 - matrix.sum(axis=1))
    return matrix


def _shift(levels: int, down: float = 0, up: float = 0) -> Floats:
    falls = {(level + 1, level): down for level in range(levels - 1)}
    return _moves(levels, falls | {(lower, upper): up for upper, lower in falls})


def _signs(diabetic: int, before: _Treatment, now: _Treatment) -> Floats:
    """How the four signs move together."""
    antibiotics, vasopressor, ventilation = (
        "on" if is_on else "stopped" if was_on else "off" for was_on, is_on in zip(before, now, strict=True)
    )
    infection = {"on": _moves(3, {(2, 1): 0.5}), "stopped": _moves(3, {(1, 2): 0.1}), "off": np.eye(3)}[antibiotics]
    vasoconstriction = {
        "on": _moves(3, {(1, 2): 0.9, (0, 1): 0.5, (0, 2): 0.4}) if diabetic else _shift(3, up=0.7),
        "stopped": _shift(3, down=0.05 if diabetic else 0.1),
        "off": np.eye(3),
    }[vasopressor]
    heart_rate = _shift(3, 0.1, 0.1) if antibiotics == "off" else infection
    pressure = _shift(3, 0.1, 0.1) if antibiotics == vasopressor == "off" else infection @ vasoconstriction
    oxygen = {"on": _shift(2, up=0.7), "stopped": _shift(2, down=0.1), "off": _shift(2, 0.1, 0.1)}[ventilation]
    drift = 0.3 if diabetic else 0.1
    glucose = _shift(5, up=0.5 * diabetic) if vasopressor == "on" else _shift(5, drift, drift)
    return reduce(np.kron, [heart_rate, pressure, oxygen, glucose])


@cache
def oberst_sontag() -> TabularSimulator:
    treatments = [_Treatment(*flags) for flags in product((0, 1), repeat=3)]
    levels = _LEVELS | dict.fromkeys(_Treatment._fields, 2)
    chart = pd.DataFrame(product(*map(range, levels.values())), columns=list(levels))
    is_abnormal = chart[list(_NORMAL)].ne(pd.Series(_NORMAL)).astype(int)
    abnormal, is_untreated = is_abnormal.sum(axis=1).to_numpy(), np.arange(len(chart)) % 8 == 0
    reward = np.select([abnormal >= 3, (abnormal == 0) & is_untreated], [-1.0, 1.0])

    transitions = np.zeros((2, 90, 8, 8, 2, 90, 8))
    for diabetic, (before, was), (after, now) in product((0, 1), enumerate(treatments), enumerate(treatments)):
        action = 4 * now.on_antibiotics + 2 * now.on_ventilation + now.on_vasopressor
        transitions[diabetic, :, before, action, diabetic, :, after] = _signs(diabetic, was, now)

    usual = reduce(np.kron, np.array([[0.25, 0.5, 0.25]] * 2))
    start = np.array([np.kron(np.kron(usual, (0.2, 0.8)), glucose).repeat(8) for glucose in _FIRST_GLUCOSE])
    start *= (is_untreated & (reward == 0)).reshape(2, -1)
    start *= np.array([[1 - _DIABETIC_SHARE], [_DIABETIC_SHARE]]) / start.sum(axis=1, keepdims=True)
    return TabularSimulator(
        transitions=transitions.reshape(len(chart), 8, len(chart)),
        start=start.ravel(),
        reward=reward,
        is_final=reward != 0,
        horizon=20,
        is_survival=False,
        # Under their bare names, levels would be taken for values in clinical units.
        chart=chart.rename(columns={name: f"{name}_level" for name in _NORMAL}).join(is_abnormal.add_prefix("acuity_")),
        untrained=np.full((len(chart), 8), 1 / 8),
        usual_skill=1 - 0.05 * 8 / 7,  # the optimal action 95% of the time
        planning_discount=0.99,
        confounders=("diabetic", "glucose_level", "acuity_glucose"),
    )
