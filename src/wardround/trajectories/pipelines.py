"""The tables of two earlier pipelines, as trajectory tables.

Both give a row the dose of the very hours that its state sums up, so the state already shows the dose and its effect.
Here each state gets the next row's dose, and a stay's last row closes it.
"""

import numpy as np
import pandas as pd

from wardround.files.errors import listed, warn
from wardround.files.people import person_column
from wardround.files.tables import Table

_SAME_NAMES = (
    "age gcs potassium sodium chloride glucose magnesium calcium ptt pt pao2 paco2 sofa sirs shock_index pao2_fio2 "
    "spo2 bun creatinine inr input_total output_total"
)
_OUR_NAMES = {name: name for name in _SAME_NAMES.split()} | {
    "gender": "female",
    "mechvent": "ventilated",
    "re_admission": "readmission",
    "weight_kg": "weight",
    "hr": "heart_rate",
    "sysbp": "systolic_bp",
    "meanbp": "mean_bp",
    "diabp": "diastolic_bp",
    "rr": "respiratory_rate",
    "temp_c": "temperature",
    "fio2_1": "fio2",
    "hb": "hemoglobin",
    "wbc_count": "wbc",
    "platelets_count": "platelets",
    "arterial_ph": "ph",
    "arterial_be": "base_excess",
    "hco3": "bicarbonate",
    "arterial_lactate": "lactate",
    "cumulated_balance": "fluid_balance",
    "sgot": "ast",
    "sgpt": "alt",
    "total_bili": "bilirubin",
    "input_4hourly": "input_4h",
    "output_4hourly": "output_4h",
    "max_dose_vaso": "vasopressor_rate",
}
_OUTCOMES = ("died", "died_in_hosp", "died_within_48h_of_out_time", "mortality_90d")
_MOVED = "Each dose is moved to the step before, whose state the clinician saw, and a stay's last row closes it."
_DAYS_A_YEAR = 365.25


def from_mimic_sepsis(table: Table) -> Table:
    observed = {column.removeprefix("o:"): column for column in table.cells.columns if column.startswith("o:")}
    state = {_OUR_NAMES.get(name, name): table.numbers(column) for name, column in observed.items()}
    note = f"{table.name} is read as microsoft/mimic_sepsis wrote it. {_MOVED}"
    # No one's heart rate, pressure or age is near zero unless it is scaled.
    signs = [values for name, values in state.items() if name in ("heart_rate", "systolic_bp", "age")]
    if any((np.abs(values) < 10).mean() > 0.5 for values in signs):
        state = {"acuity_sofa" if name == "sofa" else f"z_{name}": values for name, values in state.items()}
        note += " It is z-scored, so SAPS II cannot be computed. Its SOFA is the goal instead,"
        note += " as in 'sepsis recommend --goal sofa=-1'."
    elif "age" in state:
        state["age"] = state["age"] / _DAYS_A_YEAR
    rows = _rows(table, "traj", "step").assign(**state)
    rows["action"] = _of_the_next_step(table, rows, "a:action")
    if "r:reward" in table.cells:
        rewards, is_last = table.numbers("r:reward"), np.isnan(_of_the_next_step(table, rows, "step"))
        table.refuse(
            np.where(is_last, np.abs(rewards) != 1, rewards != 0),
            "r:reward",
            "should be +1 or -1 in a stay's last row, and otherwise 0. Is it cut short?",
        )
        rows["died"] = pd.Series(rewards < 0, rows.index).groupby(rows["stay_id"]).transform("any").astype(int)
    warn(note)
    return Table(table.name, rows)


def from_ai_clinician(table: Table) -> Table:
    """Only the variables that are known to be from the past are read."""
    state = {ours: table.numbers(theirs) for theirs, ours in _OUR_NAMES.items() if theirs in table.cells}
    if "age" in state:
        state["age"] = state["age"] / _DAYS_A_YEAR
    rows = _rows(table, "icustayid", "bloc").assign(**state)
    for ours, theirs in (("fluid_ml", "input_4hourly"), ("vasopressor", "max_dose_vaso")):
        rows[ours] = _of_the_next_step(table, rows, theirs)
    note = f"{table.name} is read as the AI Clinician's table. {_MOVED}"
    if outcome := next((name for name in _OUTCOMES if name in table.cells), None):
        rows["died"] = table.cells[outcome]
        note += f" The outcome is {outcome}; --column died=mortality_90d chooses another." * (outcome != "died")
    used = {*_OUR_NAMES, *rows.columns, "icustayid", "bloc", outcome}
    unused = [name for name in table.cells.columns if name not in used]
    warn(f"{note} Left out: {listed(unused)}." if unused else note)
    return Table(table.name, rows)


def _rows(table: Table, stay: str, step: str) -> pd.DataFrame:
    return table.cells.filter([person_column(table), "split"]).assign(
        stay_id=table.identifiers(stay), step=table.numbers(step)
    )


def _of_the_next_step(table: Table, rows: pd.DataFrame, column: str) -> "pd.Series[float]":
    ordered = rows[["stay_id", "step"]].assign(value=table.numbers(column)).sort_values("step", kind="stable")
    return ordered.groupby("stay_id")["value"].shift(-1).reindex(rows.index)


PIPELINES = {
    ("traj", "step", "a:action"): from_mimic_sepsis,
    ("icustayid", "bloc", "input_4hourly", "max_dose_vaso"): from_ai_clinician,
}
