"""From a person's table or a cohort's folder to trajectories, checked and put in order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from wardround.files.errors import MissingColumnsError, WardroundError, listed, note, recording_warnings, warn
from wardround.files.findings import act_on
from wardround.files.folders import read_manifest, stored_kind, stored_warnings
from wardround.files.frames import TableLike, at_path, path_of
from wardround.files.people import read_people
from wardround.files.reading import Form, read_table
from wardround.files.tables import Table
from wardround.trajectories.checks import findings
from wardround.trajectories.columns import (
    NEVER_STATE,
    state_columns,
    step_hours,
    with_sex_as_a_number,
    with_steps_from_times,
)
from wardround.trajectories.pipelines import PIPELINES
from wardround.trajectories.scoring import SCORE_INPUTS, SCORES, score_rows
from wardround.trajectories.sepsis import DOSES
from wardround.trajectories.table import MOST_ACTIONS, NUMBERED, Trajectories

COHORT, SIMULATED_LOGS = "sepsis cohort", "world's log"
FORM = Form(("stay_id", "step"), PIPELINES | {("stay_id", "time"): with_steps_from_times})
_OUTCOMES = ("died", "reward")


def read_for_training(
    source: TableLike | Table, treatments: Collection[str] = (), *, needs_outcomes: bool = True
) -> Trajectories:
    """Read and checked. Whatever trains, evaluates or exports comes this way."""
    with recording_warnings() as said:
        trajectories = read_unchecked(source, treatments)
        act_on(trajectories.name, findings(trajectories, needs_outcomes=needs_outcomes))
    return replace(trajectories, warnings=tuple(said))


def read_unchecked(
    source: TableLike | Table, named_treatments: Collection[str] = (), *, allows_unknown_outcomes: bool = False
) -> Trajectories:
    table, cohort = _open(source)
    _recall(source)
    treatments = _treatment_columns(table, tuple(named_treatments or cohort.get("treatments", ())))
    if not any(name in table.cells for name in _OUTCOMES):
        raise WardroundError(f"{table.name} needs the column died or reward to train on.")
    features, acuities, ids = state_columns(table, treatments, is_ours=bool(cohort))
    if not acuities and set(SCORE_INPUTS) <= set(features):
        acuities = list(SCORES)
    # Ids are no state, but a model of format 1 or a user's policy may read them.
    more = _training_columns(table, bool(cohort), allows_unknown_outcomes) | {
        name: table.parse(name)[0] for name in ids
    }
    more |= (
        {"site": table.text("site").array}
        if "site" in table.cells and "site" not in (*features, *ids, *treatments)
        else {}
    )
    trajectories = _ordered(table, cohort, features, acuities, treatments, more)
    _check_for_training(table, trajectories, treatments)
    return trajectories


def read_for_model(source: TableLike | Table, columns: Sequence[str], treatments: Sequence[str]) -> Trajectories:
    """Read only what a trained model reads. In particular, never the outcome."""
    table, cohort = _open(source)
    acuities = [name for name in columns if name.startswith("acuity_")]
    unread = [name for name in table.cells.columns if name not in (*columns, *treatments, *FORM.required)]
    features = [name for name in columns if name not in acuities]
    absent = {name for name in columns if name not in table.cells}
    if set(SCORE_INPUTS) <= {*table.cells, *features}:
        # The scores follow from their inputs, so an empty column of them is as good as none.
        blank = [name for name in (*SCORES, "saps2") if name in table.cells and not table.parse(name)[1].any()]
        table, absent = replace(table, cells=table.cells.drop(columns=blank)) if blank else table, absent - set(SCORES)
    if absent:
        raise MissingColumnsError(
            f"{table.name} lacks what the model was trained on: {listed(sorted(absent))}. "
            "Add each column, and leave it empty where the value is unknown.",
            sorted(absent),
            unread,
        )
    given = [name for name in treatments if name in table.cells]
    if len(given) < len(treatments) and table.text("stay_id").duplicated().any():
        raise MissingColumnsError(
            f"{table.name} needs {listed(treatments)}: the model reads the treatment so far.",
            [name for name in treatments if name not in given],
            unread,
        )
    unknown = {name: np.full(len(table.cells), np.nan) for name in treatments if name not in given}
    trajectories = replace(_ordered(table, cohort, features, acuities, given, unknown), treatments=tuple(treatments))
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
        return with_sex_as_a_number(source), {}
    if (opened := path_of(source)) and opened.is_dir():
        remedy = "Give a trajectory table, or a folder that 'sepsis cohort' or 'world logs' wrote."
        manifest = read_manifest(opened, SIMULATED_LOGS if stored_kind(opened) == SIMULATED_LOGS else COHORT, remedy)
        cohort = {**manifest["settings"], "synthetic": manifest["synthetic"]}
        cohort |= {"database": manifest["database"]} if "database" in manifest and not manifest["synthetic"] else {}
        return read_table(at_path(source, opened / "steps.parquet"), FORM), cohort
    return with_sex_as_a_number(read_table(source, FORM)), {}


def _recall(source: TableLike | Table) -> None:
    """What was said when a cohort was built bears on all that is made from it."""
    if isinstance(source, Table) or not (folder := path_of(source)) or stored_kind(folder) != COHORT:
        return
    for message in stored_warnings(folder):
        note(message)
    if read_manifest(folder, COHORT, "")["format_version"] == 1:
        warn(
            "This cohort was built by a release that gave a stay's last, shortened step a dose. That dose gives away "
            "the stay's end, and can make a useless treatment look better. Build the cohort again."
        )


def _treatment_columns(table: Table, named: tuple[str, ...]) -> tuple[str, ...]:
    if absent := [name for name in named if name not in table.cells]:
        raise WardroundError(
            f"{table.name} has no column for the treatment {listed(absent)}. It has: {listed(table.cells)}."
        )
    if taken := [name for name in named if (name in NEVER_STATE and name not in DOSES) or name.startswith("acuity_")]:
        raise WardroundError(
            f"The column {taken[0]} has another meaning. Give the treatment its own name, with --column."
        )
    chosen = named or next((each for each in (DOSES, NUMBERED) if set(each) <= set(table.cells.columns)), ())
    if not chosen:
        raise WardroundError(
            f"{table.name} needs the columns fluid_ml and vasopressor, or action, to train on. "
            "Name any other treatments with --treatment."
        )
    if chosen == DOSES and "action" in table.cells:
        warn(f"{table.name} has both doses and an action column. The doses are used.")
    elif named and (unused := [name for name in (*DOSES, *NUMBERED) if name in table.cells and name not in named]):
        warn(f"{table.name}: {listed(unused)} is not among the treatments, and is no part of the state either.")
    return chosen


def _training_columns(table: Table, is_ours: bool, allows_unknown: bool) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    if "died" in table.cells:
        columns["died"] = table.deaths()
        table.refuse(
            ~np.isin(columns["died"], (0, 1)) & ~(np.isnan(columns["died"]) & allows_unknown),
            "died",
            "is neither 0 nor 1. Every row needs its stay's outcome.",
        )
    if "reward" in table.cells:
        columns["reward"] = table.numbers("reward")
    if len(columns) == len(_OUTCOMES) and not is_ours:
        warn(
            f"{table.name} has both died and reward, so policies learn from the reward and are judged on survival. "
            "To use one for both, leave the other out with --ignore."
        )
    return columns | {str(name): each.array for name, each in read_people(table, "stay_id").items()}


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
    numbers = {name: table.numbers(name, is_measurement=name in features) for name in wanted if name not in to_score}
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
    hours = cohort.get("step_hours") or step_hours(table)
    trajectories = Trajectories(
        table.name, rows, labels, tuple(features), tuple(acuities), tuple(treatments), cohort, table.cells.index, hours
    )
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
        first = rows.groupby("stay_id")[name].transform("first")
        differs = (rows[name] != first) & first.notna()
        table.refuse(differs, name, f"differs from the stay's first row. {remedies[name]}")
