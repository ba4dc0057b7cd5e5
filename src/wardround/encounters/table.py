"""An encounter table, checked and put in order."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from wardround.encounters.split import SHARES, Splits, by_person, holding_out
from wardround.files.errors import WardroundError, listed, warn
from wardround.files.folders import read_manifest, stored_kind
from wardround.files.frames import TableLike, at_path, path_of
from wardround.files.reading import Form, read_table
from wardround.files.settings import Settings
from wardround.files.tables import Table
from wardround.learning.batching import Flags

BUILT, WORLD_ENCOUNTERS = "folder of encounters", "world's encounters"
FORM = Form(("encounter_id", "kind", "code"))
KINDS = ("diagnosis", "medication", "procedure", "lab", "demographic")
_DRESSED_NUMBER = r"[-+]?\d{1,3}(?:[,. ]\d{3})+(?:[.,]\d+)?|\([\d.,]+\)|[\d.,]+-"
KEY = ["kind", "system", "code", "unit"]
"""What tells one code from another."""


class Facts(Settings):
    """What a table's folder says of it."""

    origin: str = "An encounter table"
    outcome: str = "death"
    hours: float | None = None
    split_seed: int | None = None
    """What made its split column, unless that is the source's own."""
    synthetic: bool = False
    has_prediction_times: bool = False

    @property
    def is_retrospective(self) -> bool:
        return self.hours is None and not self.has_prediction_times

    def describe(self, encounters: pd.DataFrame) -> str:
        text = f"{self.origin}: {len(encounters):,} encounters of {encounters['patient_id'].nunique():,} people."
        if encounters["died"].notna().any():
            text += f" Outcome: {self.outcome} ({encounters['died'].sum():,.0f} encounters)."
        return text

    @property
    def window(self) -> str:
        if self.is_retrospective:
            return "Codes of the whole stay, which is retrospective."
        if self.hours is None:
            return "Codes known by each label's prediction time."
        return f"Codes known by hour {self.hours:g}."


@dataclass(frozen=True)
class Encounters:
    name: str
    encounters: pd.DataFrame
    """One row each, in order of id, and indexed by that order in the whole table: encounter_id (in the source's type),
    patient_id, site, split, died, apache, stay_hours. Unknown text is empty."""
    codes: pd.DataFrame
    """Each distinct code, in order: `KEY`, description."""
    rows: pd.DataFrame
    """encounter and code, as places in the two frames; value, hours. Indexed as the source numbers them."""
    facts: Facts
    truth: Path | None = None
    """The folder of a simulated world, which holds its true links."""

    def __len__(self) -> int:
        return len(self.encounters)

    @cached_property
    def fingerprint(self) -> str:
        """Of what the table says, however it was saved."""
        digest = hashlib.sha256(self.facts.model_dump_json().encode())
        for frame in (self.encounters.astype({"encounter_id": str}), self.codes, self.rows):
            digest.update(np.sort(pd.util.hash_pandas_object(frame, index=False)).tobytes())
        return digest.hexdigest()

    def take(self, chosen: Flags) -> Self:
        rows = self.rows[chosen[self.rows["encounter"]]]
        renumbered = rows.assign(encounter=(np.cumsum(chosen) - 1)[rows["encounter"]])
        return replace(self, encounters=self.encounters[chosen], rows=renumbered)

    def only(self, encounter: object) -> Self:
        """One encounter, or all of them for None."""
        if encounter is None:
            return self
        ids = self.encounters["encounter_id"].astype(str)
        if not (chosen := (ids == str(encounter).strip()).to_numpy()).any():
            raise WardroundError(f"{self.name} has no encounter '{encounter}'. It has {listed(ids, most=5)}.")
        return self.take(chosen)

    @property
    def has_own_split(self) -> bool:
        return self.facts.split_seed is None and bool((self.encounters["split"] != "").any())

    def splits(self, seed: int | None, test_sites: Sequence[str] = ()) -> Splits:
        if test_sites:
            return holding_out(test_sites, self.encounters, self.splits(seed))
        if not self.has_own_split:
            return by_person(self.encounters, self.split_seed(seed) or 0)
        if seed is not None:
            warn(f"{self.name} has a split column, which overrides the split seed.")
        return self.encounters["split"].to_numpy(dtype=str)

    def split_seed(self, given: int | None) -> int | None:
        if self.has_own_split:
            return None
        return (self.facts.split_seed or 0) if given is None else given

    def with_splits(self, splits: Splits) -> Self:
        facts = self.facts.model_copy(update={"split_seed": None})
        return replace(self, encounters=self.encounters.assign(split=splits), facts=facts)

    @property
    def has_times(self) -> bool:
        return bool(self.rows["hours"].notna().any())

    def known_by(self, hours: float | None) -> Self:
        """Without the codes that came later. A table with no times is taken to hold none."""
        if hours is None or not self.has_times or (self.facts.hours or np.inf) <= hours:
            return self
        is_demographic = (self.codes["kind"] == "demographic").to_numpy()[self.rows["code"]]
        times = self.rows["hours"].mask(is_demographic & self.rows["hours"].isna(), 0)
        if untimed := times.isna().sum():
            warn(f"{self.name}: {untimed:,} codes have no hours, so they do not count as known by hour {hours:g}.")
        return replace(self, rows=self.rows[times <= hours], facts=self.facts.model_copy(update={"hours": hours}))

    def cut(self, hours: float | None) -> Self:
        """As `under_way_at`, for hours that the user asked for."""
        if hours and not self.has_times:
            raise WardroundError(f"{self.name} has no hours, so it cannot be cut at hour {hours:g}.")
        return self.under_way_at(hours)

    def under_way_at(self, hours: float | None) -> Self:
        """As `known_by`, and without the encounters that were over by then, whose outcome was no longer a question."""
        if hours is None or (known := self.known_by(hours)) is self:
            return self
        if self.encounters["stay_hours"].isna().all():
            warn(f"{self.name} has no stay_hours, so encounters that were over by hour {hours:g} cannot be left out.")
        return known.take(~(self.encounters["stay_hours"] <= hours).to_numpy())

    def plain(self) -> pd.DataFrame:
        """The codes as a user's table has them, in order of encounter, with a row for an encounter that has none."""
        rows = self.rows.rename(columns={"code": "place"}).join(self.codes, "place").set_index("encounter")
        ids = self.encounters[["encounter_id"]].astype(str).reset_index(drop=True)
        return ids.join(rows.drop(columns="place")).fillna(dict.fromkeys(self.codes.columns, "")).reset_index(drop=True)

    def demographics(self) -> pd.DataFrame:
        """Each encounter's age and sex, where it has a code such as 'age', 'female' or 'sex = f'."""
        rows = self.rows.join(self.codes.query("kind == 'demographic'")["code"].rename("name"), "code", "inner")
        names = rows["name"].str.lower()
        sexes = names.str.extract(r"^(?:(?:sex|gender)\W*_*)?(f|m)(?:emale|ale)?$")[0].map({"f": "female", "m": "male"})
        ages = rows["value"].where(names == "age")
        found = pd.DataFrame({"age": ages, "sex": sexes}).groupby(rows["encounter"]).first()
        return found.reindex(range(len(self))).set_axis(self.encounters.index)


def read_encounters(source: TableLike, *, labels: bool = True) -> Encounters:
    """Without `labels`, only the codes are read: never the outcome."""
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
    rows["kind"], rows["hours"], rows["value"] = (
        table.choices("kind", (*KINDS, "")).array,
        _numbers(table, "hours"),
        np.nan,
    )
    if (wrong := ((rows["kind"] == "") & (rows["code"] != "")).to_numpy(dtype=bool)).any():
        table.refuse(wrong, "kind", f"is not one of {listed(KINDS)}.")
    if "value" in table.cells:
        values, filled = table.parse("value")
        is_result = rows["kind"].isin(["lab", "demographic"]) & (rows["code"] != "")
        rows["value"] = np.where(is_result & np.isfinite(values), values, np.nan)
        if (in_words := is_result & filled & ~np.isfinite(values)).any():
            if (wrong := in_words.to_numpy() & table.text("value").str.fullmatch(_DRESSED_NUMBER).to_numpy(bool)).any():
                table.refuse(wrong, "value", "is a number in a form that cannot be read. Write it like -1234.5.")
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

    def refuse_any(wrong: "pd.Series[bool]", column: str, problem: str) -> None:
        if wrong.any():
            table.refuse(wrong.to_numpy(dtype=bool), column, problem)

    refuse_any(~rows["died"].isin([0, 1]) & rows["died"].notna(), "died", "is neither 0 nor 1, nor empty for unknown.")
    refuse_any((rows["apache"] < 0) | (rows["apache"] > 1), "apache", "is not APACHE IVa's risk of death, from 0 to 1.")
    encounters = rows.groupby(place).first()
    for name in sorted(set(rows.columns[1:]) & set(table.cells.columns)):
        differs = rows[name].notna() & (rows[name] != encounters[name].array.take(place))
        refuse_any(differs, name, "differs from the encounter's first row. An encounter has only one.")
    in_two = rows["split"] != rows.groupby("patient_id")["split"].transform("first")
    refuse_any(in_two, "split", "puts one person in two splits. Split by person.")
    return encounters
