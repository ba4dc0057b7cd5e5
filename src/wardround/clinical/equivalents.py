"""Dose equivalents: every fluid as saline, every vasopressor as norepinephrine."""

# mL of 0.9% saline that 1 mL stands for, by tonicity (Komorowski 2018).
SALINE_PER_ML = {
    "isotonic": 1.0,
    "blood": 1.0,
    "saline_0.25": 0.25,
    "saline_0.3": 0.3,
    "saline_0.45": 0.5,
    "mannitol": 2.75,
    "saline_3": 3.0,
    "albumin_25": 5.0,
    "bicarbonate_8.4": 6.66,
    "saline_23.4": 8.0,
}

_ML_PER_VOLUME = {"ml": 1.0, "cc": 1.0, "l": 1000.0, "ul": 0.001}

# mL in one charted unit of a fluid. Mannitol is taken to be the usual 20% solution.
ML_PER_UNIT = {
    **{(fluid, unit): ml for fluid in SALINE_PER_ML for unit, ml in _ML_PER_VOLUME.items()},
    ("bicarbonate_8.4", "meq"): 1.0,
    ("mannitol", "grams"): 5.0,
    ("mannitol", "mg"): 0.005,
}

# mcg/kg/min of norepinephrine per mcg/kg/min of the drug, or per unit/min of vasopressin
# (Goradia 2020, as in mimic-code). Dobutamine is an inotrope and counts only in SOFA.
NOREPINEPHRINE_PER_RATE = {
    "norepinephrine": 1.0,
    "epinephrine": 1.0,
    "phenylephrine": 0.1,
    "dopamine": 0.01,
    "vasopressin": 2.5,
    "dobutamine": 0.0,
}

# One drip above this norepinephrine equivalent is a charting error.
HIGHEST_NOREPINEPHRINE = 10.0
