"""CLIF's categories as our concepts. Both versions' spellings are made plain first."""

import pandas as pd

VITALS = {
    "heart_rate": ("heart_rate", "/min"),
    "sbp": ("systolic_bp", "mmHg"),
    "dbp": ("diastolic_bp", "mmHg"),
    "map": ("mean_bp", "mmHg"),
    "respiratory_rate": ("respiratory_rate", "/min"),
    "spo2": ("spo2", "%"),
    "temp_c": ("temperature", "°C"),
    "weight_kg": ("weight", "kg"),
}
"""With the unit that the format fixes."""
_SAME_LABS = "sodium potassium chloride bicarbonate lactate bun creatinine magnesium wbc hemoglobin ast alt pt ptt inr"
LABS = {name: name for name in f"{_SAME_LABS} glucose base_excess albumin crp fibrinogen phosphate".split()} | {
    "glucose_serum": "glucose",
    "glucose_fingerstick": "glucose",
    "bilirubin_total": "bilirubin",
    "calcium_total": "calcium",
    "platelet_count": "platelets",
    "ph_arterial": "ph",
    "po2_arterial": "pao2",
    "pco2_arterial": "paco2",
    "troponin_t": "troponin",
}
GCS = {"gcs_total": "gcs", "gcs_eye": "gcs_eye", "gcs_motor": "gcs_motor", "gcs_verbal": "gcs_verbal"}
DEVICES = {"imv": "ventilation", "nippv": "noninvasive_ventilation", "cpap": "noninvasive_ventilation"} | dict.fromkeys(
    ("high_flow_nc", "hfnc", "face_mask", "trach_collar", "nasal_cannula", "room_air"), "no_ventilation"
)
CODE_STATUS = (
    dict.fromkeys(("full", "presume_full", "dni_only"), "full_code")
    | dict.fromkeys(("dnr", "dnar", "udnr", "dnr_or_dni", "dnar_or_dni"), "do_not_resuscitate")
    | {"and": "comfort_care"}
)
BALANCED = ("lactated_ringers_solution", "plasma_lyte")
FLUIDS = dict.fromkeys(BALANCED, "balanced_crystalloid") | {
    "sodium_chloride": "saline",
    # Version 2.1 does not give albumin's strength.
    **dict.fromkeys(("albumin", "albumin_infusion", "albumin_5"), "albumin_5"),
    "albumin_25": "albumin_25",
}
INTAKE = {"iv_crystalloid": "saline", "iv_colloid": "albumin_5", "blood_products": "blood"}
IRRIGANT, ANTIBIOTICS = "flush_irrigation_urine", "cms_sepsis_qualifying_antibiotics"


def plain(categories: "pd.Series[str]") -> "pd.Series[str]":
    """As version 3.0 spells them."""
    place, names = pd.factorize(categories.fillna(""))
    spelled = pd.Series(names, dtype="str").str.strip().str.lower().str.replace("/", "_or_").str.replace(" ", "_")
    return pd.Series(spelled.array.take(place), categories.index)
