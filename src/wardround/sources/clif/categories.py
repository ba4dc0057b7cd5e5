"""CLIF's categories as our concepts. Both versions' spellings are made plain first."""

import pandas as pd

from wardround.sources.concepts import IGNORED

VITALS = {
    "heart_rate": "heart_rate",
    "sbp": "systolic_bp",
    "dbp": "diastolic_bp",
    "map": "mean_bp",
    "respiratory_rate": "respiratory_rate",
    "spo2": "spo2",
    "temp_c": "temperature",
    "weight_kg": "weight",
}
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
GCS = {
    "gcs_total": "gcs",
    "gcs_eye": "gcs_eye",
    "gcs_eyes": "gcs_eye",
    "gcs_motor": "gcs_motor",
    "gcs_verbal": "gcs_verbal",
}
_UNSUPPORTED = "high_flow_nc hfnc face_mask trach_collar t_piece blow_by nasal_cannula room_air"
DEVICES = (
    {"imv": "ventilation"}
    | dict.fromkeys(("nippv", "cpap"), "noninvasive_ventilation")
    | dict.fromkeys(_UNSUPPORTED.split(), "no_ventilation")
)
CODE_STATUS = (
    dict.fromkeys(("full", "presume_full", "dni_only"), "full_code")
    | dict.fromkeys(("dnr", "dnar", "udnr", "dnr_or_dni", "dnar_or_dni"), "do_not_resuscitate")
    | {"and": "comfort_care"}
)
BALANCED = ("lactated_ringers_solution", "plasma_lyte")
CRYSTALLOIDS = dict.fromkeys(BALANCED, "balanced_crystalloid") | {"sodium_chloride": "saline"}
FLUIDS = CRYSTALLOIDS | {
    # Version 2.1 gives albumin's strength only in the site's own name for it.
    **dict.fromkeys(("albumin", "albumin_infusion"), "albumin"),
    **{name: name for name in ("albumin_5", "albumin_25", "mannitol")},
    **dict.fromkeys(("sodium_bicarbonate", "dextrose_other"), IGNORED),
}
"""The site's own name decides, where it says more."""
INTAKE = {"iv_crystalloid": "saline", "iv_colloid": "albumin", "blood_products": "blood"}
IRRIGANT, ANTIBIOTICS = "flush_irrigation_urine", "cms_sepsis_qualifying_antibiotics"
BLOOD = r"^$|blood|plasma|serum"
NO_OUTCOME = ("", "missing", "still_admitted", "unknown")


def plain(categories: "pd.Series[str]") -> "pd.Series[str]":
    """As version 3.0 spells them."""
    place, names = pd.factorize(categories.fillna(""))
    spelled = pd.Series(names, dtype="str").str.strip().str.lower().str.replace("/", "_or_")
    return pd.Series(spelled.str.replace(r"[\s-]+", "_", regex=True).array.take(place), categories.index)
