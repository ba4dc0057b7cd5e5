"""An encounter table, once it is read."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from wardround.arrays import Flags, Splits
from wardround.encounters.spelling import spelling_free
from wardround.encounters.split import by_person, holding_out
from wardround.files.errors import WardroundError, listed, warn
from wardround.files.settings import Settings
from wardround.learning.roster import Roster, digests

KINDS = ("diagnosis", "medication", "procedure", "lab", "demographic")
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
    """The folder of a simulator, which holds its true links."""
    warnings: tuple[str, ...] = ()
    """What reading it gave."""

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
            return holding_out(test_sites, self.encounters, self.splits(seed), is_own=self.has_own_split)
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
        """Without the codes that came later."""
        if hours is None or (self.facts.hours or np.inf) <= hours:
            return self
        if not self.has_times:
            if len(self.rows):
                warn(
                    f"{self.name} has no hours, so all its codes count as known by hour {hours:g}. If some came later, "
                    "the answers have seen the future. Add the column hours."
                )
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

    def roster(self) -> Roster:
        """Its encounters, each known by its codes and their values."""
        keys = digests(map(str, spelling_free(self.codes)))[self.rows["code"]]
        rows = pd.DataFrame({"code": keys, "value": self.rows["value"].to_numpy(dtype=np.float32)})
        contents = np.zeros(len(self), np.uint64)
        np.add.at(contents, self.rows["encounter"], pd.util.hash_pandas_object(rows, index=False).to_numpy())
        people, records = (self.encounters[name].astype(str) for name in ("patient_id", "encounter_id"))
        sizes = np.bincount(self.rows["encounter"], minlength=len(self)).astype(float)
        return Roster.of(people, records, (each.tobytes() for each in contents), sizes)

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
