"""Which files and columns of a CLIF folder are read."""

from typing import NamedTuple


class ClifTable(NamedTuple):
    columns: str
    """Beside its key."""
    optional: str = ""
    cost: str | None = None
    """Of its absence, to be warned of. With none, it is required."""


_DOSES = "admin_dttm med_category med_dose med_dose_unit mar_action_category"
_MORE_OF_DOSES = "med_order_id med_name med_route_category"
CONTINUOUS, INTERMITTENT = "medication_admin_continuous", "medication_admin_intermittent"
TABLES = {
    "patient": ClifTable("sex_category death_dttm"),
    "hospitalization": ClifTable("patient_id admission_dttm discharge_dttm age_at_admission discharge_category"),
    "adt": ClifTable("in_dttm out_dttm location_category", "hospital_id"),
    "vitals": ClifTable("recorded_dttm vital_category vital_value"),
    "labs": ClifTable(
        "lab_collect_dttm lab_result_dttm lab_category reference_unit",
        "lab_value lab_value_numeric lab_specimen_category",
    ),
    INTERMITTENT: ClifTable(f"{_DOSES} med_group", _MORE_OF_DOSES),
    CONTINUOUS: ClifTable(_DOSES, f"{_MORE_OF_DOSES} mar_action_group", ""),
    "patient_assessments": ClifTable(
        "recorded_dttm assessment_category numerical_value", cost="the coma scale is unknown, and adds nothing to SOFA"
    ),
    "respiratory_support": ClifTable(
        "recorded_dttm device_category fio2_set", "device_name", "breathing is unknown, and adds nothing to SOFA"
    ),
    "output": ClifTable(
        "recorded_dttm output_group",
        "output_name output_category output_volume output_value output_unit",
        "urine is unknown, and only creatinine scores the kidneys",
    ),
    "code_status": ClifTable(
        "start_dttm code_status_category", "code_status_name", "nobody's care is known to be limited"
    ),
    "microbiology_culture": ClifTable("collect_dttm", cost=""),
    "input": ClifTable(
        "recorded_dttm input_group input_category", "input_name input_volume input_value input_unit", ""
    ),
}
VALUES = {
    "labs": ("lab_value_numeric", "lab_value"),
    "output": ("output_volume", "output_value"),
    "input": ("input_volume", "input_value"),
}
"""Releases differ in which of the two a table has."""
NUMBERS = {
    *("age_at_admission", "vital_value", "lab_value_numeric", "med_dose", "numerical_value", "fio2_set"),
    *VALUES["output"],
    *VALUES["input"],
}
OF_STAYS = ("patient", "hospitalization", "adt")


def key_of(table: str) -> str:
    return "patient_id" if table in ("patient", "code_status") else "hospitalization_id"
