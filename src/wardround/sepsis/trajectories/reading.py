"""From a person's table or a cohort's folder to trajectories, checked and put in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from wardround.files.errors import WardroundError, listed, warn
from wardround.files.folders import read_manifest, stored_kind
from wardround.files.frames import TableLike, at_path, path_of
from wardround.files.reading import Form, read_table
from wardround.files.tables import Table
from wardround.sepsis.split import SHARES
from wardround.sepsis.trajectories.pipelines import PIPELINES
from wardround.sepsis.trajectories.scoring import SCORE_INPUTS, SCORES, score_rows
from wardround.sepsis.trajectories.table import DOSES, MOST_ACTIONS, Trajectories

COHORT, WORLD_LOGS = "sepsis cohort", "world's log"
FORM = Form(("stay_id", "step"), PIPELINES)
_NEVER_STATE = {
    "stay_id",
    "step",
    "patient_id",
    "split",
    "time",
    *DOSES,
    "action",
    "died",
    "reward",
    "saps2",
    "end_reason",
}


def read_for_training(source: TableLike | Table) -> Trajectories:
    table, cohort = _open(source)
    treatments = _treatment_columns(table)
    outcome = next((name for name in ("died", "reward") if name in table.cells), None)
    if not treatments:
        raise WardroundError(f"{table.name} needs the columns fluid_ml and vasopressor, or action, to train on.")
    if outcome is None:
        raise WardroundError(f"{table.name} needs the column died or reward to train on.")
    others = [name for name in table.cells.columns if name not in _NEVER_STATE and not name.startswith("measured_")]
    acuities = sorted(name for name in others if name.startswith("acuity_"))
    features = sorted(name for name in others if name not in acuities and table.is_numeric(name))
    if text := [name for name in others if name not in (*features, *acuities) and not cohort]:
        warn(f"{table.name}: these columns hold no numbers, so they are not part of the state: {listed(text)}.")
    if not acuities and set(SCORE_INPUTS) <= set(features):
        acuities = list(SCORES)

    trajectories = _ordered(table, cohort, features, acuities, treatments, _training_columns(table, outcome))
    _check_for_training(table, trajectories, treatments)
    return trajectories


def read_for_model(source: TableLike | Table, columns: Sequence[str], treatments: Sequence[str]) -> Trajectories:
    """Read only what a trained model reads. In particular, never the outcome."""
    table, cohort = _open(source)
    acuities = [name for name in columns if name.startswith("acuity_")]
    features = [name for name in columns if name not in acuities]
    absent = {name for name in columns if name not in table.cells}
    if set(SCORE_INPUTS) <= set(table.cells):
        absent -= set(SCORES)
    if absent:
        raise WardroundError(
            f"{table.name} lacks what the model was trained on: {listed(sorted(absent))}. "
            "Add each column, and leave it empty where the value is unknown."
        )
    given = [name for name in treatments if name in table.cells]
    if len(given) < len(treatments) and table.text("stay_id").duplicated().any():
        raise WardroundError(f"{table.name} needs {listed(treatments)}: the model reads the treatment so far.")
    unknown = {name: np.full(len(table.cells), np.nan) for name in treatments if name not in given}
    trajectories = _ordered(table, cohort, features, acuities, given, unknown)
    if gaps := _untreated_before_the_end(trajectories, treatments).sum():
        warn(f"{table.name}: {gaps} rows before a stay's last have no treatment. It counts as unknown, not as none.")
    return trajectories


def measured_flags(source: TableLike | Table) -> pd.DataFrame:
    """The `measured_*` columns, which no model reads, indexed as the source's `Trajectories.rows` are."""
    table = _open(source)[0]
    flags = {name: table.parse(name)[0] == 1 for name in table.cells.columns if name.startswith("measured_")}
    return pd.DataFrame(flags, index=range(len(table.cells)))


def _open(source: TableLike | Table) -> tuple[Table, Mapping[str, Any]]:
    if isinstance(source, Table):
        return source, {}
    if (opened := path_of(source)) and opened.is_dir():
        remedy = "Give a trajectory table, or a folder that 'sepsis cohort' or 'world logs' wrote."
        manifest = read_manifest(opened, WORLD_LOGS if stored_kind(opened) == WORLD_LOGS else COHORT, remedy)
        cohort = {**manifest["settings"], "synthetic": manifest["synthetic"]}
        return read_table(at_path(source, opened / "steps.parquet"), FORM), cohort
    return read_table(source, FORM), {}


def _treatment_columns(table: Table) -> tuple[str, ...]:
    if all(name in table.cells for name in DOSES):
        if "action" in table.cells:
            warn(f"{table.name} has both doses and an action column. The doses are used.")
        return DOSES
    return ("action",) if "action" in table.cells else ()


def _training_columns(table: Table, outcome: str) -> dict[str, Any]:
    columns: dict[str, Any] = {outcome: table.deaths() if outcome == "died" else table.numbers(outcome)}
    if outcome == "died":
        table.refuse(
            ~np.isin(columns["died"], (0, 1)), "died", "is neither 0 nor 1. Every row needs its stay's outcome."
        )
    columns["patient_id"] = table.identifiers("patient_id" if "patient_id" in table.cells else "stay_id").array
    if "split" in table.cells:
        columns["split"] = table.choices("split", SHARES).array
    return columns


def _ordered(
    table: Table,
    cohort: Mapping[str, Any],
    features: Sequence[str],
    acuities: Sequence[str],
    treatments: Sequence[str],
    more: Mapping[str, Any],
) -> Trajectories:
    ids = table.identifiers("stay_id")
    to_score = [name for name in acuities if name not in table.cells]
    total = ["saps2"] if "saps2" in table.cells else []
    wanted = ("step", *treatments, *features, *acuities, *total, *(SCORE_INPUTS if to_score else ()))
    numbers = {name: table.numbers(name) for name in wanted if name not in to_score}
    rows = pd.DataFrame({"stay_id": ids.array, **numbers, **more})
    table.refuse(np.isnan(numbers["step"]), "step", "is not a step. Number each stay's rows in order.")
    if (wrong := rows.duplicated(["stay_id", "step"]).to_numpy()).any():
        table.refuse(wrong, "step", f"comes twice in stay {ids.iloc[wrong.argmax()]}. Keep one row a step.")
    for name in treatments:
        table.refuse(numbers[name] < 0, name, "is negative. Treatments start from 0.")
        if name == "action":
            is_odd = (numbers[name] % 1 > 0) | (numbers[name] >= MOST_ACTIONS)
            table.refuse(is_odd, name, f"is not a whole number below {MOST_ACTIONS}.")

    rows = rows.sort_values(["stay_id", "step"])
    steps = rows["step"].astype(int) if (rows["step"] % 1 == 0).all() else rows["step"]
    as_given = table.cells["stay_id"] if pd.api.types.is_integer_dtype(table.cells["stay_id"]) else ids
    labels = pd.DataFrame({"stay_id": as_given.array.take(rows.index.to_numpy()), "step": steps})
    trajectories = Trajectories(table.name, rows, labels, tuple(features), tuple(acuities), cohort, table.cells.index)
    if not to_score:
        return trajectories
    scores = score_rows(rows, trajectories.stays.positions)
    return replace(trajectories, rows=rows.assign(**{name: scores[name] for name in scores if name not in rows}))


def _untreated_before_the_end(trajectories: Trajectories, treatments: Sequence[str]) -> "pd.Series[bool]":
    rows = trajectories.rows
    return rows[list(treatments)].isna().any(axis=1) & rows["stay_id"].duplicated(keep="last")


def _check_for_training(table: Table, trajectories: Trajectories, treatments: Sequence[str]) -> None:
    rows = trajectories.rows

    is_treated = rows[list(treatments)].notna().any(axis=1)
    is_needed = is_treated | _untreated_before_the_end(trajectories, treatments)
    for name in treatments:
        table.refuse(
            rows[name].isna() & is_needed,
            name,
            "is no treatment. Write 0 for none; only a last row may be empty.",
        )
    if "reward" in rows:
        table.refuse(rows["reward"].isna() & is_treated, "reward", "is no reward. Write 0 for none.")
    remedies = {"died": "Give the stay's outcome on every row.", "patient_id": "A stay belongs to one person."}
    for name in rows.columns.intersection(list(remedies)):
        differs = rows[name] != rows.groupby("stay_id")[name].transform("first")
        table.refuse(differs, name, f"differs from the stay's first row. {remedies[name]}")
    if "split" in rows:
        table.require_one_split_each(rows)
