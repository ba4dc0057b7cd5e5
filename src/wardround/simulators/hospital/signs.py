"""What can be measured of a patient's hidden state, with error, rounded as it is charted."""

import numpy as np

from wardround.arrays import Floats
from wardround.clinical.variables import STATE
from wardround.simulators.hospital.physiology import Patients
from wardround.sources.records import INTUBATED, SUPPORT

Readings = dict[str, Floats]


def _read(rng: np.random.Generator, **true: tuple[Floats, float, int]) -> Readings:
    """Each signal is given as its true value, its relative error and its decimals."""
    readings = {}
    for name, (value, error, decimals) in true.items():
        noisy = np.round(value * (1 + error * np.clip(rng.normal(size=len(value)), -2.5, 2.5)), decimals)
        readings[name] = np.clip(noisy, STATE[name].low, STATE[name].high) if name in STATE else noisy
    return readings


def _fio2(patients: Patients) -> Floats:
    fio2: Floats = np.clip(0.21 + 0.45 * patients.injury["lung"], 0.21, 1).round(2)
    return fio2


def _lactate(patients: Patients) -> Floats:
    return 0.9 + patients.inflammation + 1.5 * patients.shock + 2 * patients.ischaemia


def hourly(patients: Patients, rng: np.random.Generator) -> Readings:
    p, lung = patients, patients.injury["lung"]
    pulse = 76 + 24 * p.inflammation + 7 * p.dryness + 18 * p.vasopressor + 4 * p.shock
    urine = 85 * np.exp(-0.7 * p.shock - 1.1 * p.injury["kidney"] - 0.15 * p.dryness) * (1 + 0.1 * p.overload)
    return _read(
        rng,
        heart_rate=(pulse, 0.04, 0),
        mean_bp=(p.pressure, 0.04, 0),
        systolic_bp=(1.46 * p.pressure, 0.04, 0),
        diastolic_bp=(0.77 * p.pressure, 0.05, 0),
        respiratory_rate=(15 + 6 * p.inflammation + 7 * lung, 0.1, 0),
        spo2=(99 - 6 * lung, 0.01, 0),
        urine=(urine, 0.25, 0),
    )


def each_step(patients: Patients, rng: np.random.Generator) -> Readings:
    lost = np.clip(patients.injury["brain"] + rng.normal(0, 0.04, patients.count) - 0.1, 0, 1)
    return _read(rng, temperature=(36.8 + 2 * patients.inflammation, 0.006, 1)) | {
        "fio2": _fio2(patients),
        "breathing": np.where(patients.ventilated, SUPPORT["invasive"], SUPPORT["none"]).astype(float),
        "gcs_eye": np.round(4 - 3 * lost),
        "gcs_motor": np.round(6 - 4 * lost),
        "gcs_verbal": np.where(patients.ventilated, INTUBATED, np.round(5 - 4 * lost)),
    }


def blood_gas(patients: Patients, rng: np.random.Generator) -> Readings:
    lactate, fio2 = _lactate(patients), _fio2(patients)
    gas = _read(
        rng,
        pao2=(fio2 * 420 / (1 + 2.6 * patients.injury["lung"]), 0.03, 0),
        paco2=(41 - 1.2 * lactate + 8 * patients.injury["lung"], 0.06, 0),
        ph=(7.44 - 0.025 * lactate, 0.003, 2),
        base_excess=(2.5 - 1.6 * lactate, 0.2, 0),
        lactate=(lactate, 0.1, 1),
    )
    return gas | {"pao2_fio2": np.round(gas["pao2"] / fio2, 6)}


def routine_labs(patients: Patients, rng: np.random.Generator) -> Readings:
    p, kidney, liver = patients, patients.injury["kidney"], patients.injury["liver"]
    return _read(
        rng,
        creatinine=(0.7 + 3 * kidney**1.3, 0.07, 1),
        bun=(12 + 65 * kidney, 0.08, 0),
        potassium=(3.8 + 1.1 * kidney, 0.07, 1),
        sodium=(139 + p.deficit, 0.015, 0),
        chloride=(104 - p.deficit, 0.02, 0),
        bicarbonate=(26 - 1.3 * _lactate(p) - 2 * kidney, 0.06, 0),
        glucose=(105 + 35 * p.inflammation + 70 * p.diabetic, 0.15, 0),
        magnesium=(1.9 + 0.3 * kidney, 0.08, 1),
        calcium=(8.9 - 0.7 * p.inflammation, 0.04, 1),
        hemoglobin=(11.8 - 4 * (p.illness == "bleeding") - 0.3 * p.overload, 0.06, 1),
        wbc=(7 + 14 * p.inflammation, 0.12, 1),
        platelets=(250 * np.exp(-0.45 * p.inflammation - 0.7 * liver), 0.1, 0),
        bilirubin=(0.5 + 9 * liver**1.7, 0.08, 1),
        ast=(25 + 420 * liver**2, 0.12, 0),
        alt=(22 + 330 * liver**2, 0.12, 0),
        inr=(1.05 + 0.9 * liver, 0.06, 1),
        pt=(12 + 9.5 * liver, 0.06, 1),
        ptt=(29 + 18 * liver, 0.08, 1),
    )
