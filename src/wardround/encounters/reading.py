"""From a person's table or a built folder to encounters, checked and put in order."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardround.encounters.split import SHARES
from wardround.encounters.table import KEY, KINDS, Encounters, Facts
from wardround.files.errors import listed, warn
from wardround.files.folders import read_manifest, stored_kind
from wardround.files.frames import TableLike, at_path, path_of
from wardround.files.reading import Form, read_table
from wardround.files.tables import Table

BUILT, WORLD_ENCOUNTERS = "folder of encounters", "world's encounters"
FORM = Form(("encounter_id", "kind", "code"))
_DRESSED_NUMBER = r"[-+]?\d{1,3}(?:[,. ]\d{3})+(?:[.,]\d+)?|\([\d.,]+\)|[\d.,]+-"


def read_encounters(source: TableLike | Table, *, labels: bool = True) -> Encounters:
    """Without `labels`, only the codes are read: never the outcome."""
    if isinstance(source, Table):
        return encounters_of(source, Facts(), labels=labels)
    folder = path_of(source)
    truth = folder if folder and stored_kind(folder) == WORLD_ENCOUNTERS else None
    return encounters_of(*open_table(source), truth, labels=labels)


def open_table(source: TableLike) -> tuple[Table, Facts]:
    if (folder := path_of(source)) and folder.is_dir():
        remedy = "Give an encounter table, or a folder that 'encounters build' wrote."
        manifest = read_manifest(folder, WORLD_ENCOUNTERS if stored_kind(folder) == WORLD_ENCOUNTERS else BUILT, remedy)
        return read_table(at_path(source, folder / "codes.parquet"), FORM), Facts.gather(manifest.get("facts", {}))
    return read_table(source, FORM), Facts()


def encounters_of(table: Table, facts: Facts, truth: Path | None = None, *, labels: bool) -> Encounters:
    if not labels:
        table = replace(table, cells=table.cells.filter(["encounter_id", *KEY, "description", "value", "hours"]))
    place, ids = pd.factorize(table.identifiers("encounter_id"))
    place = np.argsort(np.lexsort((ids.to_numpy(dtype=str), ids.str.len())))[place]
    coded = _coded_rows(table).assign(encounter=place).query("code != ''")
    grouped = coded.groupby(KEY, sort=True)
    rows = coded[["encounter", "value", "hours"]].assign(code=grouped.ngroup()).set_axis(table.cells.index[coded.index])
    codes = grouped["description"].max().reset_index()
    codes["description"] = codes["description"].mask(codes["description"] == "", codes["code"])
    return Encounters(table.name, _encounters(table, place), codes, rows, facts, truth)


def _text(table: Table, column: str) -> Any:
    return table.text(column).array if column in table.cells else ""


def _numbers(table: Table, column: str) -> Any:
    return table.numbers(column) if column in table.cells else np.nan


def _coded_rows(table: Table) -> pd.DataFrame:
    rows = pd.DataFrame({name: _text(table, name) for name in ("code", "system", "unit", "description")})
    rows = rows.assign(kind=table.choices("kind", (*KINDS, "")).array, hours=_numbers(table, "hours"), value=np.nan)
    table.refuse((rows["kind"] == "") & (rows["code"] != ""), "kind", f"is not one of {listed(KINDS)}.")
    if "value" in table.cells:
        values, filled = table.parse("value")
        is_result = rows["kind"].isin(["lab", "demographic"]) & (rows["code"] != "")
        rows["value"] = np.where(is_result & np.isfinite(values), values, np.nan)
        if (in_words := is_result & filled & ~np.isfinite(values)).any():
            table.refuse(
                in_words.to_numpy() & table.text("value").str.fullmatch(_DRESSED_NUMBER).to_numpy(bool),
                "value",
                "is a number in a form that cannot be read. Write it like -1234.5.",
            )
            words = " = " + table.text("value").str.lower().set_axis(rows.index)[in_words]
            rows.loc[in_words, "code"] += words
            rows.loc[in_words & (rows["description"] != ""), "description"] += words
            example = rows.loc[in_words, "code"].iloc[0]
            warn(f"{table.name}: {in_words.sum():,} values are not numbers, and count as codes such as '{example}'.")
    rows.loc[rows["value"].isna(), "unit"] = ""
    return rows


def _encounters(table: Table, place: Any) -> pd.DataFrame:
    ids = table.cells["encounter_id"]
    rows = pd.DataFrame(
        {"encounter_id": (ids if pd.api.types.is_integer_dtype(ids) else table.identifiers("encounter_id")).array}
    )
    rows["patient_id"] = table.identifiers("patient_id" if "patient_id" in table.cells else "encounter_id").array
    rows["site"] = _text(table, "site")
    rows["split"] = table.choices("split", SHARES).array if "split" in table.cells else ""
    for name in ("died", "apache", "stay_hours"):
        rows[name] = table.deaths() if name == "died" and name in table.cells else _numbers(table, name)

    table.refuse(
        ~rows["died"].isin([0, 1]) & rows["died"].notna(), "died", "is neither 0 nor 1, nor empty for unknown."
    )
    table.refuse(
        (rows["apache"] < 0) | (rows["apache"] > 1), "apache", "is not APACHE IVa's risk of death, from 0 to 1."
    )
    encounters = rows.groupby(place).first()
    for name in sorted(set(rows.columns[1:]) & set(table.cells.columns)):
        differs = rows[name].notna() & (rows[name] != encounters[name].array.take(place))
        table.refuse(differs, name, "differs from the encounter's first row. An encounter has only one.")
    table.require_one_split_each(rows)
    return encounters
