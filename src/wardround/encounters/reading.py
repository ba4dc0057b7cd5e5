"""From a person's table or a built folder to encounters, checked and put in order."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardround.arrays import Indices
from wardround.encounters.spelling import spelling_free
from wardround.encounters.split import by_person
from wardround.encounters.table import KEY, KINDS, Encounters, Facts
from wardround.files.errors import listed, note, recording_warnings, warn
from wardround.files.folders import read_manifest, stored_kind, stored_warnings
from wardround.files.frames import TableLike, at_path, path_of
from wardround.files.people import person_column, read_people
from wardround.files.reading import Form, read_table
from wardround.files.tables import Table

BUILT, SIMULATED_ENCOUNTERS = "folder of encounters", "world's encounters"
FORM = Form(("encounter_id", "kind", "code"))
_DRESSED_NUMBER = r"[-+]?\d{1,3}(?:[,. ]\d{3})+(?:[.,]\d+)?|\([\d.,]+\)|[\d.,]+-"


def read_encounters(source: TableLike | Table, *, labels: bool = True) -> Encounters:
    """Without `labels`, only the codes are read: never the outcome."""
    with recording_warnings() as said:
        if isinstance(source, Table):
            table = encounters_of(source, Facts(), labels=labels)
        else:
            folder = path_of(source)
            truth = folder if folder and stored_kind(folder) == SIMULATED_ENCOUNTERS else None
            table = encounters_of(*open_table(source), truth, labels=labels)
    return replace(table, warnings=tuple(said))


def open_table(source: TableLike) -> tuple[Table, Facts]:
    if (folder := path_of(source)) and folder.is_dir():
        remedy = "Give an encounter table, or a folder that 'encounters build' wrote."
        manifest = read_manifest(
            folder, SIMULATED_ENCOUNTERS if stored_kind(folder) == SIMULATED_ENCOUNTERS else BUILT, remedy
        )
        for message in stored_warnings(folder):
            note(message)
        return read_table(at_path(source, folder / "codes.parquet"), FORM), Facts.gather(manifest.get("facts", {}))
    return read_table(source, FORM), Facts()


def encounters_of(table: Table, facts: Facts, truth: Path | None = None, *, labels: bool) -> Encounters:
    if not labels:
        table = replace(
            table, cells=table.cells.filter(["encounter_id", *KEY, "description", "value", "hours", "stay_hours"])
        )
    place, ids = pd.factorize(table.identifiers("encounter_id"))
    place = np.argsort(np.lexsort((ids.to_numpy(dtype=str), ids.str.len())))[place]
    coded = _coded_rows(table).assign(encounter=place).query("code != ''")
    grouped = coded.groupby(KEY, sort=True)
    codes, merged = _merge_spellings(grouped["description"].agg(description="max", uses="size").reset_index())
    rows = coded[["encounter", "value", "hours"]].assign(code=merged[grouped.ngroup()])
    codes["description"] = codes["description"].mask(codes["description"] == "", codes["code"])
    _check_leading_zeros(table, codes)
    encounters = _encounters(table, place)
    if (
        labels
        and facts.split_seed is not None
        and (encounters["split"] != by_person(encounters, facts.split_seed)).any()
    ):
        # The user has edited it.
        facts = facts.model_copy(update={"split_seed": None})
    return Encounters(table.name, encounters, codes, rows.set_axis(table.cells.index[coded.index]), facts, truth)


def _merge_spellings(codes: pd.DataFrame) -> tuple[pd.DataFrame, Indices]:
    """Each code under its commonest spelling, and the place among those of each one given."""
    same = pd.factorize(pd.Series(spelling_free(codes), dtype=object))[0]
    chosen, places = np.unique(codes["uses"].groupby(same).idxmax().to_numpy(np.intp)[same], return_inverse=True)
    return codes.iloc[chosen].drop(columns="uses").reset_index(drop=True), places


def _check_leading_zeros(table: Table, codes: pd.DataFrame) -> None:
    billed = codes[codes["kind"].isin(["diagnosis", "procedure"]) & codes["code"].str.fullmatch(r"\d{1,5}(?:\.\d+)?")]
    is_icd = billed["system"].str.contains("icd", case=False)
    if billed["code"].str.startswith("0").any():
        return
    # No ICD-9 code has under three digits, and no diagnosis under three before its point.
    is_short = (billed["code"].str.len() < 3) | (
        (billed["kind"] == "diagnosis") & billed["code"].str.match(r"\d{1,2}\.")
    )
    is_typed = pd.api.types.is_numeric_dtype(table.cells["code"])
    if (is_icd & is_short).any() or (is_typed and (is_icd | (billed["system"] == "")).any()):
        warn(
            f"{table.name}, column 'code': these codes were saved as numbers. If they are ICD codes, they have lost "
            "their leading zeros, and 0331 reads as 331, which is another code. Save the column as text."
        )


def _text(table: Table, column: str) -> Any:
    return table.text(column).array if column in table.cells else ""


def _numbers(table: Table, column: str) -> Any:
    return table.numbers(column) if column in table.cells else np.nan


def _coded_rows(table: Table) -> pd.DataFrame:
    rows = pd.DataFrame({name: _text(table, name) for name in ("code", "system", "unit", "description")})
    rows = rows.assign(kind=table.choices("kind", (*KINDS, "")).array, hours=_numbers(table, "hours"), value=np.nan)
    # To a laboratory, NA is sodium.
    written = table.as_written("code").set_axis(rows.index)
    rows["code"] = rows["code"].mask((rows["kind"] == "lab") & (written.str.lower() == "na"), written)
    table.refuse((rows["kind"] == "") & (rows["code"] != ""), "kind", f"is not one of {listed(KINDS)}.")
    if uncoded := ((rows["kind"] != "") & (rows["code"] == "")).sum():
        warn(f"{table.name}: {uncoded:,} rows have a kind and no code, and are left out.")
    if "value" in table.cells:
        values, filled = table.parse("value", is_measurement=True)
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
    people = read_people(table, "encounter_id")
    rows["patient_id"] = people["patient_id"]
    rows["site"] = _text(table, "site")
    rows["split"] = people.get("split", "")
    for name in ("died", "apache", "stay_hours"):
        rows[name] = table.deaths() if name == "died" and name in table.cells else _numbers(table, name)

    table.refuse(
        ~rows["died"].isin([0, 1]) & rows["died"].notna(), "died", "is neither 0 nor 1, nor empty for unknown."
    )
    table.refuse(
        (rows["apache"] < 0) | (rows["apache"] > 1), "apache", "is not APACHE IVa's risk of death, from 0 to 1."
    )
    encounters = rows.groupby(place).first()
    given = {name: name for name in rows.columns[1:]} | {"patient_id": person_column(table) or ""}
    for name in sorted(name for name in given if given[name] in table.cells):
        differs = rows[name].notna() & (rows[name] != encounters[name].array.take(place))
        table.refuse(differs, given[name], "differs from the encounter's first row. An encounter has only one.")
    return encounters
