"""A trajectory table, checked and put in order."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pandas as pd

from wardround.clinical.bands import Floats
from wardround.files.errors import WardroundError, listed, warn
from wardround.files.folders import read_manifest, stored_kind
from wardround.files.frames import TableLike, at_path, path_of
from wardround.files.reading import Form, read_table
from wardround.files.tables import Table
from wardround.learning.batching import Flags, Indices, Windows
from wardround.learning.split import split_of
from wardround.sepsis.split import SHARES
from wardround.sepsis.trajectories.pipelines import PIPELINES
from wardround.sepsis.trajectories.scoring import SCORE_INPUTS, SCORES, score_rows

COHORT, WORLD_LOGS = "sepsis cohort", "world's log"
FORM = Form(("stay_id", "step"), PIPELINES)
DOSES = ("fluid_ml", "vasopressor")
MOST_ACTIONS = 1000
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


@dataclass(frozen=True)
class Trajectories:
    name: str
    rows: pd.DataFrame
    """Sorted by stay and step, and indexed by each row's place in the source. Ids are text."""
    labels: pd.DataFrame
    """`stay_id` and `step` of each row, for results, in the types that the source had."""
    features: tuple[str, ...]
    acuities: tuple[str, ...]
    cohort: Mapping[str, Any]
    """The settings of the cohort that it came from, if it did."""
    row_numbers: "pd.Index[int] | None" = None
    """As the source has them."""

    @cached_property
    def fingerprint(self) -> str:
        """Of what the table says, however it was saved."""
        digest = hashlib.sha256(json.dumps([list(self.rows.columns), dict(self.cohort)], sort_keys=True).encode())
        digest.update(pd.util.hash_pandas_object(self.rows, index=False).to_numpy().tobytes())
        return digest.hexdigest()

    @cached_property
    def stays(self) -> Windows:
        first = np.flatnonzero(~self.rows["stay_id"].duplicated())
        return Windows(first, np.diff(first, append=len(self.rows)))

    def values(self, columns: Sequence[str]) -> Floats:
        return self.rows[list(columns)].to_numpy(dtype=float)

    def following(self, values: Floats) -> Floats:
        """Each row's values in the next row of its stay; NaN in the last."""
        shifted = np.roll(values, -1, axis=0)
        shifted[self.stays.ends] = np.nan
        return shifted

    def take(self, rows: Indices) -> Self:
        return replace(self, rows=self.rows.iloc[rows], labels=self.labels.iloc[rows])

    def only(self, stay: object) -> Self:
        """One stay, or all of them for None."""
        if stay is None:
            return self
        rows = np.flatnonzero(self.rows["stay_id"] == str(stay).strip())
        if not len(rows):
            known = listed(self.rows["stay_id"].unique(), most=5)
            raise WardroundError(f"{self.name} has no stay '{stay}'. Its stays include {known}.")
        return self.take(rows)

    def splits(self, seed: int | None) -> npt.NDArray[np.str_]:
        """Each row's split: the table's own, or else by the person and the seed."""
        if "split" not in self.rows:
            person, people = pd.factorize(self.rows["patient_id"])
            return split_of(people, seed or 0, SHARES)[person]
        if seed not in (None, self.cohort.get("split_seed", 0)):
            warn(f"{self.name} has a split column, which overrides the split seed. Set the seed in 'sepsis cohort'.")
        return self.rows["split"].to_numpy(dtype=str)

    def treated_training(self, splits: npt.NDArray[np.str_]) -> Self:
        training = self.take(np.flatnonzero(splits == "train"))
        if training.rows.filter(["action", "fluid_ml"]).isna().all(axis=None):
            raise WardroundError(f"{self.name} has no treated stay in the training split. Add stays.")
        return training

    def numbered(self, is_chosen: Flags) -> list[int]:
        """Those rows' numbers in the source."""
        assert self.row_numbers is not None
        return self.row_numbers[self.rows.index[is_chosen]].tolist()

    def source_order(self) -> Indices:
        """The order that puts per-row results back as the source had them."""
        return np.argsort(self.rows.index.to_numpy())


def read_for_training(source: TableLike) -> Trajectories:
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
    if outcome == "died" and (wrong := ~np.isin(columns["died"], (0, 1))).any():
        table.refuse(wrong, "died", "is neither 0 nor 1. Every row needs its stay's outcome.")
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
    if (wrong := np.isnan(numbers["step"])).any():
        table.refuse(wrong, "step", "is not a step. Number each stay's rows in order.")
    if (wrong := rows.duplicated(["stay_id", "step"]).to_numpy()).any():
        table.refuse(wrong, "step", f"comes twice in stay {ids.iloc[wrong.argmax()]}. Keep one row a step.")
    for name in treatments:
        if (wrong := numbers[name] < 0).any():
            table.refuse(wrong, name, "is negative. Treatments start from 0.")
        if name == "action" and (wrong := (numbers[name] % 1 > 0) | (numbers[name] >= MOST_ACTIONS)).any():
            table.refuse(wrong, name, f"is not a whole number below {MOST_ACTIONS}.")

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

    def refuse_any(wrong: "pd.Series[bool]", column: str, problem: str) -> None:
        if wrong.any():
            table.refuse(wrong.sort_index().to_numpy(dtype=bool), column, problem)

    is_treated = rows[list(treatments)].notna().any(axis=1)
    is_needed = is_treated | _untreated_before_the_end(trajectories, treatments)
    for name in treatments:
        refuse_any(
            rows[name].isna() & is_needed,
            name,
            "is no treatment. Write 0 for none; only a last row may be empty.",
        )
    if "reward" in rows:
        refuse_any(rows["reward"].isna() & is_treated, "reward", "is no reward. Write 0 for none.")
    for name, owner, problem in (
        ("died", "stay_id", "differs from the stay's first row. Give the stay's outcome on every row."),
        ("patient_id", "stay_id", "differs from the stay's first row. A stay belongs to one person."),
        ("split", "patient_id", "puts one person in two splits. Split by person."),
    ):
        if name in rows:
            refuse_any(rows[name] != rows.groupby(owner)[name].transform("first"), name, problem)
