"""eICU's labels as our concepts."""

import re

MONITORED = {
    "vitalperiodic": {
        "heartrate": "heart_rate",
        "respiration": "respiratory_rate",
        "sao2": "spo2",
        "systemicsystolic": "systolic_bp",
        "systemicdiastolic": "diastolic_bp",
        "systemicmean": "mean_bp",
    },
    "vitalaperiodic": {
        "noninvasivesystolic": "systolic_bp",
        "noninvasivediastolic": "diastolic_bp",
        "noninvasivemean": "mean_bp",
    },
}
NURSED = {
    "Heart Rate": "heart_rate",
    "Respiratory Rate": "respiratory_rate",
    "O2 Saturation": "spo2",
    **{
        f"{how} BP {part}": f"{part.lower()}_bp"
        for how in ("Non-Invasive", "Invasive")
        for part in ("Systolic", "Diastolic", "Mean")
    },
    # Each temperature is also charted in Fahrenheit.
    "Temperature (C)": "temperature",
    "GCS Total": "gcs",
}
NURSED_BY_LABEL = {
    "Pulse": "heart_rate",
    "SpO2": "spo2",
    "MAP (mmHg)": "mean_bp",
    "Arterial Line MAP (mmHg)": "mean_bp",
    "Score (Glasgow Coma Scale)": "gcs",
}
"""For rows whose name is only Value."""
APACHE_INPUTS = {
    "heartrate": "heart rate",
    "meanbp": "MAP",
    "respiratoryrate": "respiratory rate",
    "temperature": "temperature",
    "eyes": "GCS, eyes",
    "motor": "GCS, motor",
    "verbal": "GCS, verbal",
    "meds": "GCS cannot be scored for sedation",
    "vent": "ventilated",
    "intubated": "intubated",
    "dialysis": "dialysis",
    "urine": "urine",
    "fio2": "FiO2",
}
"""The bedside columns of apacheApsVar, which has each one's worst value in the first day."""
_BY_UNIT = {
    "mmol/L": {
        "potassium": "",
        "sodium": "",
        "chloride": "",
        "bicarbonate": "",
        "lactate": "",
        "Base Excess": "base_excess",
        "Base Deficit": "base_excess",
    },
    "mg/dL": {
        **dict.fromkeys(("glucose", "magnesium", "calcium", "creatinine", "phosphate", "fibrinogen"), ""),
        **{"bedside glucose": "glucose", "BUN": "bun", "total bilirubin": "bilirubin"},
    },
    "K/uL": {"WBC x 1000": "wbc", "platelets x 1000": "platelets"},
    "g/dL": {"Hgb": "hemoglobin", "albumin": ""},
    "sec": {"PT": "pt", "PTT": "ptt"},
    "U/L": {"AST (SGOT)": "ast", "ALT (SGPT)": "alt"},
    "mmHg": {"paO2": "pao2", "paCO2": "paco2"},
    "ng/mL": {"troponin - T": "troponin"},
    "fraction": {"FiO2": "fio2"},
    "": {"pH": "ph", "PT - INR": "inr"},
}
LABS = {name: (concept or name, unit) for unit, names in _BY_UNIT.items() for name, concept in names.items()}

# In each, the first pattern that a label holds decides.
FLUIDS = {
    r"flush|irrig|heparin|\bivpb|total|oral|enteral|gastric|feed": "ignore",
    r"albumin.*25|25.*albumin": "albumin_25",
    r"albumin": "albumin_5",
    r"p?rbc|\bffp\b|plasma\b(?!.?lyte)|platelet|cryoprec|red blood|red cells": "blood",
    r"\b3 ?%.*(?:sodium chloride|nacl|saline)|(?:sodium chloride|nacl|saline).*\b3 ?%": "saline_3",
    r"\.45|1/2 ?ns": "saline_0.45",
    r"\b(?:d5)?lr\b|ringer|normosol|plasma.?lyte": "balanced_crystalloid",
    r"\b(?:d5)?ns\b|0\.9 ?%|normal saline": "saline",
    r"^(?:crystalloids|i\.v\.|intake, iv amount|volume expanders|ivf)$": "saline",
}
URINE = {
    r"count|occurrence|unmeasured|mixed|stool|incontinen": "ignore",
    r"urin|foley|void|(?:urethral|indwelling|straight) cath": "urine",
}
VASOACTIVES = {
    r"^volume": "ignore",
    r"norepinephrine|levophed": "norepinephrine",
    r"epinephrine|adrenalin": "epinephrine",
    r"phenylephrine|neo.?synephrine": "phenylephrine",
    **{name: name for name in ("vasopressin", "dopamine", "dobutamine")},
}
CARE_PLAN = {
    r"^ventilated|^intubated/.*ett": "ventilation",
    r"^non-invasive ventilation": "noninvasive_ventilation",
    r"^spontaneous": "no_ventilation",
    r"^full therapy": "full_code",
    r"^do not resuscitate|^no cpr": "do_not_resuscitate",
    r"^comfort measures": "comfort_care",
}
ANTIBIOTIC_CODES = (
    *(4042, 8466, 10093, 37442, 8738, 32900, 3996, 33094, 10132, 37021, 3976, 25040, 26808, 35282),
    *(12383, 12384, 6071, 2854, 6334, 11254, 4157, 8259, 4044, 4704),
)
"""HICL codes, for the orders that have no name."""
NOT_SYSTEMIC = r"top|oph|eye|otic|\bear\b|nasal|nare|vag|irrig|cream|oint|\bgel\b"


def concept_of(label: str, patterns: dict[str, str]) -> str:
    return next(
        (concept for pattern, concept in patterns.items() if re.search(pattern, label.strip().lower())), "ignore"
    )
