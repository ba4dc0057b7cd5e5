"""The hidden state of many patients, and how 4 hours of treatment change it.

Infection widens vessels and leaks fluid, so pressure falls, and low pressure injures organs. Fluid restores
pressure while the patient is dry, and floods the lungs once they are not. A vasopressor raises pressure and
starves the organs, the more so in a dry patient.
"""

import numpy as np

from wardround.arrays import Flags, Floats
from wardround.simulators.hospital.illnesses import ILLNESSES


class Patients:
    """Every draw is made for every patient, so two policies get common random numbers."""

    def __init__(self, count: int, rng: np.random.Generator, *, septic_only: bool) -> None:
        self.count, self._rng = count, rng
        kinds = {name: kind for name, kind in ILLNESSES.items() if kind.antibiotic or not septic_only}
        shares = np.array([kind.share for kind in kinds.values()])
        self.illness = rng.choice(list(kinds), count, p=shares / shares.sum())
        self.is_septic = np.array([kinds[name].antibiotic is not None for name in self.illness])

        # One stay in twenty is the later stay of the person before it.
        self.is_return = np.arange(count) % 20 == 19
        person = np.arange(count) - self.is_return
        self.age = np.clip(rng.normal(65, 15, count), 19, 91).round()[person]
        self.female = (rng.random(count) < 0.45)[person]
        self.weight = np.clip(rng.normal(84, 16, count) - 11 * self.female, 42, 180).round(1)
        self.diabetic = (rng.random(count) < 0.25)[person]
        self.weak_heart = (rng.random(count) < self.age / 400)[person] | (self.illness == "heart failure")

        self.inflammation = np.where(self.is_septic, rng.uniform(0.5, 1.3, count), rng.uniform(0, 0.3, count))
        self.deficit: Floats = np.array([kinds[name].deficit for name in self.illness]) + self._noise(0.8)
        hurt = np.array([kinds[name].hurts for name in self.illness])
        self.injury = {
            organ: rng.uniform(0, 0.2, count) + (hurt == organ) * rng.uniform(0.1, 0.7, count)
            for organ in ("kidney", "lung", "liver", "brain")
        }
        # Sepsis means failing organs from the start.
        self.injury["lung"] += 0.25 * self.is_septic
        self._recovery = rng.uniform(0.84, 0.95, count)
        self._usual_pressure = 87 + self._noise(4)
        self.vasopressor, self.pressure = np.zeros(count), self._usual_pressure
        self.ventilated: Flags = np.zeros(count, bool)

    @property
    def dryness(self) -> Floats:
        return np.clip(self.deficit, 0, 5)

    @property
    def overload(self) -> Floats:
        overload: Floats = np.maximum(-self.deficit, 0) * (1 + self.weak_heart)
        return overload

    @property
    def shock(self) -> Floats:
        return np.maximum(69 - self.pressure, 0) / 10

    @property
    def ischaemia(self) -> Floats:
        return self.vasopressor * (1 + 0.4 * self.dryness)

    def treat(self, fluid_ml: Floats, vasopressor: Floats) -> None:
        self.vasopressor, injury = vasopressor, self.injury
        shed = 0.12 * np.maximum(-self.deficit, 0) * np.maximum(1 - injury["kidney"], 0)
        self.deficit = self.deficit + 0.3 * self.inflammation + shed - 0.9 * fluid_ml / 1000 + self._noise(0.1)
        self.inflammation = np.clip(self.inflammation * self._recovery + 0.03 * self.shock + self._noise(0.04), 0, 1.6)

        vasoconstriction = 30 * vasopressor / (vasopressor + 0.18) * (1 - 0.08 * self.dryness)
        fall = 21 * self.inflammation + 6 * self.dryness + 1.5 * self.overload * self.weak_heart
        self.pressure = np.clip(self._usual_pressure - fall + vasoconstriction + self._noise(2.5), 35, 130)

        harm = {
            "kidney": 0.09 * self.shock + 0.09 * self.ischaemia + 0.01 * self.inflammation,
            "lung": 0.045 * self.overload + 0.02 * self.inflammation,
            "liver": 0.04 * self.shock + 0.07 * self.ischaemia,
            "brain": 0.08 * self.shock + 0.015 * self.inflammation,
        }
        for organ, added in harm.items():
            injury[organ] = np.clip(0.88 * injury[organ] + added + self._noise(0.015), 0, 1.6)
        self.ventilated = injury["lung"] > np.where(self.ventilated, 0.4, 0.6)

    def die_in_icu(self) -> Flags:
        return self._happens(-6.3 + 0.9 * self.shock + 1.3 * self.ischaemia + self._frailty())

    def are_discharged(self) -> Flags:
        is_well: Flags = (self.inflammation < 0.3) & (self.pressure > 68) & (self.vasopressor == 0) & ~self.ventilated
        return is_well & self._happens(np.full(self.count, -0.8))

    def die_later(self) -> Flags:
        """Death in hospital for a patient who left the simulation now."""
        return self._happens(-3.7 + 0.5 * self.shock + 1.3 * self._frailty())

    def _frailty(self) -> Floats:
        injury = self.injury
        organs = 1.3 * injury["kidney"] + 1.8 * injury["lung"] + 0.6 * injury["liver"] + 0.8 * injury["brain"]
        frailty: Floats = organs + (self.age - 65) / 35
        return frailty

    def _happens(self, log_odds: Floats) -> Flags:
        return np.less(self._rng.logistic(size=self.count), log_odds)

    def _noise(self, spread: float) -> Floats:
        return self._rng.normal(0, spread, self.count)
